# Instrumentation counts each call that a kernel's host copy makes.
#: with CC=clang
#: with CC=clang-22
#: prints 5 of flux
{
    printf '%s\n' 'int flux(int x) { return x + 100; }' 'int solve(int x, int big) {' '#pragma omp target map(x) if(big)' \
        'for (int i = 0; i < 5; i++) x = flux(x);' 'return x; }'
    pad
} >lib.c
put main.c 'int printf(const char *, ...), solve(int, int), flux(int); static int of_flux;' \
    'void __cyg_profile_func_enter(void *f, void *s) { of_flux += f == flux; }' 'void __cyg_profile_func_exit(void *f, void *s) {}' \
    'int main(void) { solve(1, 0); printf("%d of flux\n", of_flux); }'
cc $CPU -O2 -finstrument-functions -c lib.c && clang -fopenmp main.c lib.o -lomptarget && OMP_TARGET_OFFLOAD=disabled ./a.out
