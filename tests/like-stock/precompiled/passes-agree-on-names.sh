# Only the device pass needs the text. On that, clang numbers unnamed types in another order.
#: with TYPE="long double"
#: with TYPE=double
#: prints one=1 two=2
put m.cpp 'extern "C" int printf(const char *, ...);' 'int main() { int a = run(one), b = run(two); printf("one=%d two=%d\n", a, b); }'
put h.h 'template <class F> int run(F) { int r = 0;' '#pragma omp target map(r)' "{ $TYPE x = F::v; r = x; }" 'return r; }' \
    'static struct { enum { v = 2 }; int get() { return v; } } two;' 'static struct { enum { v = 1 }; } one;'
CC="clang++ $CPU -O1"
precompile c++
cc $WITH_HEADER -c m.cpp && $CC m.o && ./a.out
