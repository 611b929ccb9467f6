# Under --save-temps, the stock linker takes only the last image of an object. It must then fail.
#: with CC="clang $SIM" MORE=
#: with CC="clang $SIM" MORE="int total = 0;"
#: with CC="clang $CPU" MORE="int total = 0;"
#: prints right or refused
put a.c '#pragma omp declare target' "$MORE" '#pragma omp end declare target' 'int main(void) { int x = 0;' '#pragma omp target map(x)' 'x += 1;' \
    '#pragma omp target teams distribute parallel for reduction(+: x)' 'for (int i = 0; i < 9; i++) x += i;' 'return x != 37; }'
cc -O2 -c a.c && $CC a.o && simulate ./a.out || exit
if ! $CC -Wl,--save-temps a.o || simulate ./a.out; then echo right or refused; fi
