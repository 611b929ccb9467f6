# nvcc's steps give stock's machine code, PTX, depfile and messages, here and on a farm.
#: with CC=$NVCC FLAGS='-gencode arch=compute_80,code=[sm_80,compute_80] -gencode arch=compute_90,code=sm_90 '
#: thoroughly with CC=$NVCC FLAGS='-arch=all-major -Wno-deprecated-gpu-targets --threads 2' ORDER=sort
#: with CC=$NEW_NVCC FLAGS='-arch=sm_90 -rdc=true -lineinfo' FARM=$NEW_NVCC
#: thoroughly with CC=$NEW_NVCC FLAGS='-gencode arch=compute_80,code=[sm_80,compute_80] -gencode arch=compute_120,code=sm_120'
#: thoroughly with CC=$NEW_NVCC FLAGS='-arch=sm_80 -G'
#: thoroughly with CC=$NEW_NVCC FLAGS='-arch=sm_80 -dlto -rdc=true'
#: thoroughly with CC=$NVCC FLAGS='-arch=sm_80 -G' FARM=$NVCC
#: thoroughly with CC=$NVCC FLAGS='-arch=sm_80 -dlto -rdc=true' FARM=$NVCC
#: thoroughly with CC=$NVCC FLAGS='-arch=sm_80 -rdc=true -lineinfo'
#: shows never referenced
#: shows main 0
#: stats {"whole_modules": {}, "stayed_here": {}, "uncached": {}}
put scale.h 'template <int N> __device__ float scale(float x) { int unused; return N * sqrtf(x); }'
put a.cu '#include "scale.h"' '__constant__ float c;' 'static __global__ void own(float *a) { a[threadIdx.x] = scale<2>(c); }' \
    '__global__ void other(float *a) { *a = scale<3>(*a); }' 'int main(int n, char **) { if (n > 1) own<<<1, 1>>>(nullptr); }'
cc $FLAGS -Xptxas -v -MD -MP -c a.cu 2>&1 | grep -v 'Compile time' | ${ORDER:-cat}
cksum a.d
$CC $FLAGS a.o -o a -L$(dirname $CC)/../lib 2>/dev/null; ./a; echo main $?
for file in a.o a; do cuobjdump -sass -ptx -res-usage $file >dump 2>/dev/null; echo $(grep -c own dump) $(cksum <dump); done
