# In a link of both models, HIP's kernels are pieces, and every kernel has stock's instructions.
#: with CC=$TOOLS/llvm-21/bin/clang
#: shows kernels 6
#: stats {"lto_links": 1, "kernels": 6, "pieces": 4, "fallbacks": {}, "whole_modules": {}}
own=$TOOLS/openmp-22/usr/lib/llvm-22/lib
flags="--offload-arch=gfx90a -O2 -w -fPIC --offload-new-driver -L$own --rocm-device-lib-path=$TOOLS/rocm/lib/amdgcn/bitcode"
put b.c 'void spread(double *a) {' '#pragma omp target teams distribute parallel for map(a[:9])' 'for (int i = 0; i < 9; i++) a[i]++; }' \
    'void alone(double *a) {' '#pragma omp target map(a[:9])' '{ a[0]++;' '#pragma omp parallel' 'a[1] = 2; } }'
$CC $flags -fgpu-rdc -nogpuinc -nogpulib -DEDIT=1 -c $TOOLS/../tests/inputs/kernels.hip -o a.o
$CC $flags -fopenmp -c b.c
cc $flags -fopenmp -fgpu-rdc --offload-link -shared a.o b.o -o a.so 2>&1
objcopy -O binary --only-section=.llvm.offloading a.so package
tail -c +$(($(grep -abo $'\x7fELF' package | head -1 | cut -d: -f1) + 1)) package >image
llvm-nm -Dj image | sed 's/offloading_[0-9a-f]*_[0-9a-f]*//' | grep -v '_kfarm\|__hip_cuid' | sort | xargs
echo kernels $(llvm-nm -D image | grep -c '\.kd$')
for kernel in scaled $(llvm-nm -Dj image | grep '_l[0-9]*$' | sort -t_ -k7); do instructions image $kernel; done
