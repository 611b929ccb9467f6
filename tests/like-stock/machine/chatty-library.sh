# A library that prints in every process stops nothing.
#: with CC="clang $BARE_GPU"
#: prints 1 0 MARK_1; 2 0 MARK_1
#: stats {"file_hits": 1, "pieces_compiled": 1}
put site.c '#include <stdio.h>' '__attribute__((constructor)) void f(void) { fputs("site: tracking\n", stderr); }'
gcc -shared -fPIC site.c -o site.so
put a.c 'char a[] = "MARK_1";' 'int f(int x) {' '#pragma omp target map(x)' 'x++;' 'return x; }'
for round in 1 2; do LD_PRELOAD=$PWD/site.so go $round -O2 -c a.c; done
