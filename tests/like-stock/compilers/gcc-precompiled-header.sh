# A precompiled header is an output of GCC and an input.
#: with CC=gcc
#: prints 1 0 MARK_1; 1 0 MARK_1; 2 0 MARK_2
#: stats {"file_hits": 2}
put a.c '#include "all.h"' 'char a[] = V;'
for n in 1 1 2; do
    put all.h "#define V \"MARK_$n\""; rm -f all.h.gch; cc -c all.h; put all.h '#error not precompiled'; go $n -c a.c
done
