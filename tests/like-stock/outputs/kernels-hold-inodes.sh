# An offload source that is cached whole has its inode in its kernels' names. Another source then gets that inode.
#: with CC="clang $CPU -O2 -Rpass=openmp-opt"
#: prints 10 20; 10 30
source_of() { printf '%s\n' 'static int run(int x) {' '#pragma omp target map(x)' "x += $2;" 'return x; }' "int $1(int x) { return run(x); }"; }
source_of a 10 >a.c
source_of b 20 >b.c
put main.c 'int printf(const char *, ...), a(int), b(int);' 'int main(void) { printf("%d %d\n", a(0), b(0)); }'
build() {
    for file in a b main; do cc -c $file.c; done
    clang $CPU a.o b.o main.o -o app && ./app
}
build
mv a.c b.c
source_of a 10 >a.c
source_of b 30 >b.c
build
