# OpenMP for AMD follows its device pass.
#: with CC=clang
#: prints i64 1; i64 1; i64 2
#: stats {"file_hits": 1, "whole_modules": {}}
put a.c '#ifdef __AMDGPU__' '#include "device.h"' '#else' '#define V 0' '#endif' \
    '#pragma omp declare target' 'unsigned long v = V;' '#pragma omp end declare target'
for n in 1 1 2; do
    put device.h "#define V $n"
    rm -f a.o; cc -fopenmp --offload-arch=gfx90a -nogpulib -c a.c
    clang-offload-packager a.o --image=file=a.bc,arch=gfx90a; llvm-dis a.bc -o - | grep '^@v =' | grep -o 'i64 [0-9]*'
done
