# A warning of the loader stops nothing.
#: with CC=clang
#: with CC=gcc
#: with CC="clang $BARE_GPU"
#: prints 1 0 MARK_1; 2 0 MARK_1
#: stats {"file_hits": 1}
put a.c 'char a[] = "MARK_1";' 'int f(int x) {' '#pragma omp target map(x)' 'x++;' 'return x; }'
for round in 1 2; do LD_PRELOAD=/no/such/library.so go $round -O2 -c a.c; done
