# Each kind of hit is checked and counted once, and outputs that vary by themselves raise no alarm.
#: with CC="gcc -x c -g"
#: with CC="gcc -x c" KFARM_WATCH=off
#: with CC="gcc -x c -flto -ffat-lto-objects --coverage"
#: with CC="clang -x c -ftime-trace"
#: with CC="clang -x c $BARE_GPU -O1 -g"
#: with CC="$NVCC -x cu -lineinfo"
#: prints first 0 MARK_a; checked 0 MARK_a; again 0 MARK_a
#: stats {"checked_hits": 1, "wrong_hits": 0, "file_hits": 2}
put a.src 'char a[] = "MARK_a";' 'int f(int x) {' '#pragma omp target map(x)' 'x++;' '#pragma omp target map(x)' 'x *= 3;' 'return x; }'
KFARM_CHECK=1 go first -MD -c a.src -o a.o
KFARM_CHECK=1 go checked -MD -c a.src -o a.o
KFARM_CHECK=0 go again -MD -c a.src -o a.o
