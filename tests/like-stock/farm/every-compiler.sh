# An agent that sees none of the files gives stock's object, depfile and messages, and the farm keeps them for others.
#: with FARM=gcc CC=gcc SOURCE=a.c FLAGS='-g -pipe'
#: with FARM=gcc CC=mpicxx.mpich SOURCE=a.cpp FLAGS='-g -gsplit-dwarf -march=native'
#: with FARM=gfortran CC=gfortran SOURCE=a.F90 FLAGS=-g
#: with FARM=flang-new-19 CC=flang-new-19 SOURCE=a.F90 FLAGS=-pedantic
#: with FARM=clang CC=clang++ SOURCE=a.cu FLAGS="--offload-arch=sm_80 --cuda-path=$CUDA -nocudainc -fgpu-rdc -Wno-unknown-cuda-version"
#: with FARM=clang CC=clang++ SOURCE=a.hip FLAGS='--offload-arch=gfx90a --offload-host-only -nogpulib -nogpuinc'
#: shows warning
#: stats {"stayed_here": {}, "plain_compiles": 1, "farm_source_hits": 1, "file_hits": 1}
put 'my headers/named.h' '#define V 7'
case $SOURCE in
*.F90) put a.F90 '#include "named.h"' 'subroutine s(a)' '#warning seen' 'a = V' 'end' ;;
*) put $SOURCE '#define NAME <named.h>' '#include NAME' '#include <stdio.h>' '#warning seen' 'int f(void) { return V; }' ;;
esac
case $SOURCE in *.cu | *.hip) echo '__attribute__((device)) int v = V;' >>$SOURCE ;; esac
[ $CC = flang-new-19 ] || FLAGS="$FLAGS -MD"
for client in first second; do
    rm -rf a.o a.d a.dwo $KFARM_DIR/v1/manifests
    cc $FLAGS -O2 '-Imy headers' -c $SOURCE 2>&1
    echo $? $(cksum a.*)
done
