# An edit that only a device pass sees makes a miss.
#: with CC=$NVCC TEST=__CUDA_ARCH__ FLAGS='-x cu -arch=sm_80 -Xfatbin -compress=false'
#: with CC=clang++ TEST=__CUDA_ARCH__ FLAGS="-x cuda --offload-arch=sm_80 --cuda-path=$CUDA -nocudainc"
#: with CC=clang++ TEST=__HIP_DEVICE_COMPILE__ FLAGS='-x hip --offload-arch=gfx90a -nogpulib -nogpuinc'
#: prints 1; 1; 1
#: stats {"file_hits": 1, "fallbacks": {}}
put a.src "#ifdef $TEST" '#include "device.h"' '#else' '#define V 0' '#endif' '__attribute__((device)) unsigned long v = V;'
for n in 1 1 2; do
    put device.h "#define V 0x4b52414d3${n}5f5f5f"
    rm -f a.o; cc $FLAGS -c a.src -o a.o; grep -ac ___${n}MARK a.o
done
