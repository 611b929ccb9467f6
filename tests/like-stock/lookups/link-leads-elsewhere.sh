# A link that leads elsewhere is seen.
#: with CC=clang
#: with CC=gcc
#: prints 1 0 MARK_1; 1 0 MARK_1; 2 0 MARK_2
#: stats {"file_hits": 1}
put 1/v.h '#define V "MARK_1"'; put 2/v.h '#define V "MARK_2"'; put a.c '#include <v.h>' 'char a[] = V;'; mkdir a-long-name
for n in 1 1 2; do ln -sfn ../$n/v.h a-long-name/v.h; go $n -isystem $PWD/a-long-name -c a.c; done
