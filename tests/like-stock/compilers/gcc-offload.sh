# GCC offloads from the cache.
#: with CC=gcc
#: prints 3 1; 3 1; 4 1
#: stats {"file_hits": 1}
unset LIBRARY_PATH LD_LIBRARY_PATH
put a.c '#include "v.h"' 'int main(void) { int x = 0;' '#pragma omp target map(x)' 'x = V;' 'return x; }'
for n in 3 3 4; do
    put v.h "#define V $n"; cc -fopenmp -foffload=nvptx-none -c a.c; cc -fopenmp -foffload=nvptx-none a.o
    OMP_TARGET_OFFLOAD=DISABLED ./a.out; echo $? $(grep -ac '\.entry' a.out)
done
