# Under such a report an offload source is cached whole.
#: with CC="clang $BARE_GPU" FLAGS=-Rpass=openmp-opt
#: stats {"file_hits": 1, "fallbacks": {}, "pieces": 0}
put a.c 'int f(int x) {' '#pragma omp target map(x)' 'x++;' 'return x; }'
    for round in 1 2; do mkdir out; (cd out; cc -O2 $FLAGS -c ../a.c; echo $? *); rm -r out; done
