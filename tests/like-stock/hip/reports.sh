# HIP's kernels have a compile time, and no line that could be taken for a real one.
#: with CC=clang++
#: with CC=$TOOLS/llvm-23/bin/clang++
#: prints 0 lines; 0 unknown
cp $TOOLS/../tests/inputs/kernels.hip a.hip
${L:+$L run -- $L} $CC --offload-arch=gfx90a -O3 -w -nogpuinc -nogpulib -DEDIT=1 -c a.hip 2>said
echo $(grep -c 'a.hip:0' said) lines
[ -z "$L" ] || $L kernels a.o >said 2>&1
echo $(grep -c '?\|LTO' said) unknown
