# Under -fno-semantic-interposition, a kernel's host copy uses the library's own function and variable.
#: with CC="clang $CPU -O1 -fPIC -fno-semantic-interposition"
#: prints 2 -1
{
    printf '%s\n' '#pragma omp declare target' '__attribute__((noinline)) int scale(int x) { return 2 * x; }' 'int bias = 7;' '#pragma omp end declare target' \
        'int call(int x) {' '#pragma omp target map(x)' 'x = scale(x);' 'return x; }' 'int load(int x) {' '#pragma omp target map(x)' 'x = bias;' 'return x; }'
    pad
} >l.c
put m.c 'int printf(const char *, ...), call(int), load(int), bias = -1;' 'int scale(int x) { return -1; }' 'int main(void) { printf("%d %d\n", call(1), load(0)); }'
cc -c l.c && clang $CPU -shared l.o -o libl.so && clang m.c ./libl.so && OMP_TARGET_OFFLOAD=disabled ./a.out
