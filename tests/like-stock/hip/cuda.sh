# Clang's CUDA is split, repaired and run: each kernel computes on the simulator what stock's does.
#: with CC=clang++
#: thoroughly with CC=clang++-22
#: prints scaled 1 2f; looked_up 1 70; indirect 1 8
#: stats {"fallbacks": {}, "whole_modules": {}, "pieces_compiled": 4}
clang -w $TOOLS/../tests/inputs/simulator/launch.c -I$CUDA/include $SIM_LIB/libcuda.so -o launch
cc -x cuda --cuda-path=$SIM_CUDA --offload-arch=sm_80 -O2 -w -nocudainc -DEDIT=1 -Xcuda-fatbinary --compress=false \
    -c $TOOLS/../tests/inputs/kernels.hip -o a.o
objcopy -O binary --only-section=.nv_fatbin a.o fatbin
tail -c +$(($(grep -abo $'\x7fELF' fatbin | head -1 | cut -d: -f1) + 1)) fatbin >a.cubin
for kernel in scaled looked_up indirect; do echo $kernel $(LD_LIBRARY_PATH=$SIM_LIB ./launch a.cubin $kernel @1,4); done
