# Stopped in a kernel's host copy, gdb knows the names of that copy's own file.
#: with CC="clang++ $CPU -O1 -g"
#: prints $1 = 11; $2 = 3; $3 = 9.5
{
    printf '%s\n' 'namespace physics { double gravity = 9.5; }' 'using namespace physics;' 'enum Scheme { upwind = 3, central };' 'Scheme scheme = central;' \
        'static int steps = 10;' 'void more() { steps++; }' 'void stop(double *);' 'double solve(double x, int big) {' '#pragma omp target map(x) if(big)' \
        '{ x += 1; stop(&x); x *= 2; }' 'return x; }'
    pad
} >lib.cpp
put main.cpp 'enum Mode { fast, upwind = 70 }; Mode mode = upwind;' 'static int steps = 5000;' '#pragma omp declare target' 'void stop(double *) {}' \
    '#pragma omp end declare target' 'double solve(double, int); void more();' 'int main() { steps++; more(); return solve(steps, 0) < 0; }'
cc -c main.cpp lib.cpp && $CC main.o lib.o
OMP_TARGET_OFFLOAD=disabled gdb -q -nx -batch -iex 'set debuginfod enabled off' -ex 'break main.cpp:4' -ex run -ex up \
    -ex 'p steps' -ex 'p (int) upwind' -ex 'p gravity' a.out 2>&1 | grep '^[$N]'
