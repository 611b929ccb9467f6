# A pragma is still in force at the header's end.
#: with CC="clang $CPU -O1"
#: prints 1
put h.h '#pragma clang fp eval_method(double)'
put m.c 'int printf(const char *, ...);' 'int main(void) { volatile float big = 16777216, one = 1; float r;' '#pragma omp target map(r)' \
    'r = big + one - big;' 'printf("%g\n", r); }'
precompile c
cc $WITH_HEADER -c m.c && $CC m.o && ./a.out
