# A version of the code object keeps the split, and so does a call of the maths library, whose types have no names.
#: prints ABI Version: 2
#: stats {"lto_links": 1, "kernels": 2, "fallbacks": {}, "whole_modules": {}}
put a.c '#include <math.h>' 'int main(int count, char **words) { double x = count;' '#pragma omp target map(x)' 'x = sin(x);' \
    '#pragma omp target map(x)' 'x++;' 'return x; }'
$L clang $AMD -O2 -mcode-object-version=4 -c a.c && $L clang $AMD -O2 -mcode-object-version=4 a.o -lm
objcopy -O binary --only-section=.llvm.offloading a.out package
tail -c +$(($(grep -abo $'\x7fELF' package | head -1 | cut -d: -f1) + 1)) package >image
readelf -h image | grep -o 'ABI Version.*' | tr -s ' '
