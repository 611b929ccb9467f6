# Under device LTO a kernel may use `new`, and a module may mix execution modes at level 1.
#: prints new 0; modes 0
#: stats {"lto_links": 2, "fallbacks": {}, "whole_modules": {}}
put a.cpp '#pragma omp declare target' 'struct Shape { virtual int area() = 0; };' 'struct Square : Shape { int area() override { return 4; } };' \
    '#pragma omp end declare target' 'int main() { Shape *p; int r;' '#pragma omp target map(from: p)' 'p = new Square;' \
    '#pragma omp target is_device_ptr(p) map(from: r)' 'r = p->area();' 'return r != 4; }'
$L clang++ $SIM -w -O2 -foffload-lto a.cpp && LD_LIBRARY_PATH=$SIM_LIB:$LD_LIBRARY_PATH ./a.out; echo new $?
put b.c 'int main(int x, char **words) {' '#pragma omp target map(x)' 'x++;' \
    '#pragma omp target teams distribute parallel for map(x)' 'for (int i = 0; i < 1; i++) x++;' 'return x; }'
$L clang $BARE_GPU -w -O1 -foffload-lto b.c; echo modes $?
