# The build's file is put back from an earlier header, whose text is back too.
#: with CC="clang $CPU"
#: prints 1
put m.c 'int printf(const char *, ...);' 'int main(void) { int r;' '#pragma omp target map(r)' 'r = N;' 'printf("%d\n", r); }'
touch h.pch
put h.h 'enum { N = 1 };' && precompile c && cp h.pch saved
put h.h 'enum { N = 2 };' && precompile c
put h.h 'enum { N = 1 };' && cp saved h.pch
cc $WITH_HEADER -c m.c && $CC m.o && ./a.out
