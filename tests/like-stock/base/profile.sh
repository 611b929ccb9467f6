# A profile fits the static functions that it was made from.
#: with CC=clang
#: prints @main; @step
#: stats {"file_hits": 0}
export KFARM_BASE_DIR=$PWD; top=$PWD; mkdir build
put src/a.c '__attribute__((noinline)) static int step(int x) { return x % 7 ? x + 1 : x * 3; }' \
    'int main(int n, char **v) { int s = 0; for (int i = 0; i < 9999; i++) s += step(i + n); return s == 1; }'
cd build; cc -O2 -fprofile-generate=$top/raw -c $top/src/a.c; clang -fprofile-generate a.o; ./a.out
llvm-profdata merge $top/raw -o p.profdata
cc -O2 -flto -fprofile-use=$top/build/p.profdata -c $top/src/a.c
llvm-dis a.o -o - | grep -E '^define.*!prof' | grep -oE '@[a-z]+'
