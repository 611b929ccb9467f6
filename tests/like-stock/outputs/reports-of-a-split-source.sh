# An offload source keeps its pieces under a report of the host backend.
#: with CC="clang $BARE_GPU" FLAGS='-fprofile-generate=profiles'
#: with CC="clang $BARE_GPU" FLAGS='-MJ entry.json'
#: with CC="clang $BARE_GPU" FLAGS='-fstack-usage'
#: with CC="clang $BARE_GPU" FLAGS='-ftime-trace'
#: with CC="clang $BARE_GPU" FLAGS='--coverage'
#: with CC="clang $BARE_GPU" FLAGS='-ftime-trace' FARM=clang
#: stats {"source_hits": 1, "fallbacks": {}, "pieces_compiled": 1}
put a.c 'int f(int x) {' '#pragma omp target map(x)' 'x++;' 'return x; }'
    for round in 1 2; do mkdir out; (cd out; cc -O2 $FLAGS -c ../a.c; echo $? *); rm -r out; done
