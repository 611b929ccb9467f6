# Each kernel has stock's instructions, an edit compiles one, and another file reuses what it has in common.
#: with CC=clang++ FLAGS='--offload-arch=gfx90a:xnack+ --offload-arch=gfx11-generic -mcode-object-version=6 --offload-compress' COUNT=2
#: with CC=$TOOLS/llvm-23/bin/clang++ FLAGS='--offload-arch=gfx942 -gline-tables-only' COUNT=1
#: thoroughly with CC=$TOOLS/llvm-20/bin/clang++ FLAGS='--offload-arch=gfx90a -g -ffast-math' COUNT=1
#: thoroughly with CC=$TOOLS/llvm-21/bin/clang++ FLAGS='--offload-arch=gfx90a --offload-new-driver' COUNT=1
#: thoroughly with CC=clang++-22 FLAGS='--offload-arch=gfx90a --offload-new-driver' COUNT=1
#: thoroughly with CC=clang++ FLAGS='--offload-arch=gfx90a' COUNT=1 FARM=clang
#: shows kernels 4; edit 1
#: stats {"fallbacks": {}, "whole_modules": {}}
cp $TOOLS/../tests/inputs/kernels.hip a.hip
build() { cc $FLAGS -O3 -w -nogpuinc -nogpulib -fPIC "$@"; }
# Prints how many pieces a command compiles for each architecture, or for stock the number that is expected.
pieces() {
    [ -n "$L" ] || { echo $1; "${@:2}"; return; }
    $L stats --reset >/dev/null; "${@:2}"; echo $(($($L stats --json | grep pieces_compiled | tr -dc 0-9) / COUNT))
}
build -DEDIT=1 -c a.hip; $CC -shared -no-hip-rt a.o -o a.so -w
for image in $(hip_images a.o); do instructions $image scaled,looked_up,_Z6commonILi11EEvPl; done
echo kernels $(llvm-nm $image | grep -c '\.kd$')
sed -i 's/EDIT/2/' a.hip; echo edit $(pieces 1 build -DEDIT=1 -c a.hip)
[[ $FLAGS == *\ -g* ]] || { cp a.hip b.hip; echo other $(pieces 0 build -c b.hip); }
