# A header that was only just written is cached, and is not stale.
#: with CC=clang
#: with CC=gcc
#: prints 1 0 MARK_1; 2 0 MARK_2; 1 0 MARK_1; 2 0 MARK_2
#: stats {"file_hits": 2}
put a.c '#include "v.h"' 'char a[] = V;'
for n in 1 2 1 2; do echo "#define V \"MARK_$n\"" > v.h; touch -d 2020-01-01 v.h; go $n -c a.c; done
