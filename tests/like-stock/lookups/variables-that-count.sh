# Only the variables and programs that count make a miss.
#: with CC=gcc
#: prints first 0 MARK_1; unrelated 0 MARK_1; cpath 0 MARK_2; path 0 MARK_as
#: stats {"file_hits": 1}
put a.c '#include <v.h>' 'char a[] = V;'; put one/v.h '#define V "MARK_1"'; put two/v.h '#define V "MARK_2"'
export CPATH=one; go first -c a.c
UNRELATED=1 PATH=$PWD/bin:$PATH LD_LIBRARY_PATH=$PWD/lib go unrelated -c a.c
CPATH=two go cpath -c a.c
script bin/as 'for last; do :; done; sed -i s/MARK_1/MARK_as/ $last; exec /usr/bin/as "$@"'
PATH=$PWD/bin:$PATH go path -c a.c
