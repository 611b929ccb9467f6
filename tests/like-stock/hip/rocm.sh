# Behind hipcc and with ROCm's headers and libraries, the pieces make a code object in which comgr finds every kernel.
#: with CC=$TOOLS/hip/bin/hipcc
#: prints 3; linked 0; verified 0; doctor 0
#: stats {"fallbacks": {}, "whole_modules": {}, "pieces_compiled": 4}
export ROCM_PATH=$TOOLS/hip HIP_PLATFORM=amd HIP_CLANG_PATH=$(dirname $(command -v clang))
FLAGS="--offload-arch=gfx90a --rocm-path=$ROCM_PATH --rocm-device-lib-path=$TOOLS/rocm/lib/amdgcn/bitcode -O2"
put a.hip '#include <hip/hip_runtime.h>' '__managed__ int count; __global__ void say() { printf("%d\n", count++); }' \
    '__global__ void check(int *a) { assert(a); }' '__global__ void wave(double *a) { a[threadIdx.x] = sin(*a); }' 'int main() {}'
cc $FLAGS -c a.hip
gcc -I$ROCM_PATH/include $TOOLS/../tests/inputs/comgr-kernels.c $ROCM_PATH/lib/libamd_comgr.so -Wl,--allow-shlib-undefined,-rpath,$ROCM_PATH/lib -o comgr-kernels
LD_LIBRARY_PATH= ./comgr-kernels $(hip_images a.o)
cc $FLAGS a.o -Wl,--allow-shlib-undefined -o a; echo linked $?
[ -z "$L" ] || $L verify -- clang++ $FLAGS -c a.hip | grep -q "of which 3 have stock's sequence"; echo verified $?
[ -z "$L" ] || $L doctor $CC $FLAGS | grep -q 'kernel by kernel'; echo doctor $?
