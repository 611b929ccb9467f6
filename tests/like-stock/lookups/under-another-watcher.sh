# A process can have only one tracer, and the outer kfarm is one. Nothing is stale.
#: with CC=clang
#: with CC=gcc
#: prints MARK_1; MARK_1; MARK_2
#: stats {"file_hits": 1}
put a.c '#include "v.h"' 'char a[] = V;'; put outer.c
script outer 'unset KFARM_NESTED' 'for n in 1 1 2; do echo "#define V \"MARK_$n\"" > v.h' \
    'KFARM_SLOTS=64 $LAUNCHER $CC -c a.c; grep -ao "MARK_." a.o; done'
LAUNCHER=$L $L ./outer -c outer.c
