# HIP's kernels have a compile time, and no line that could be taken for a real one.
#: with CC=clang++
#: with CC=$TOOLS/llvm-23/bin/clang++
#: prints 0 lines; 0 unknown; bitcode 0; refused 0; link 0; compared 0
cp $TOOLS/../tests/inputs/kernels.hip a.hip
${L:+$L run -- $L} $CC --offload-arch=gfx90a -O3 -w -nogpuinc -nogpulib -DEDIT=1 -c a.hip 2>said
echo $(grep -c 'a.hip:0' said) lines
[ -z "$L" ] || $L kernels a.o >said 2>&1
echo $(grep -c '?\|LTO' said) unknown
flags="--offload-arch=gfx90a -O3 -w -nogpuinc -nogpulib -fgpu-rdc -fPIC"
link() { ${L:+$L run -- $L} $CC $flags --hip-link -no-hip-rt -shared a.o -o a.so; }
cc $flags -DEDIT=1 -c a.hip
[ -z "$L" ] || $L kernels a.o 2>&1 | grep -q 'in the linked program'; echo bitcode $?
[ -z "$L" ] || $L verify -- $CC $flags -DEDIT=1 -c a.hip 2>&1 | grep -q 'no machine code'; echo refused $?
KFARM_VERBOSE=1 link 2>said
[ -z "$L" ] || grep -q '^kfarm: a.so: reused 0 of 4' said; echo link $?
cc $flags '-DEDIT=__builtin_amdgcn_sqrt(counter)' -c a.hip; link 2>said
[ -z "$L" ] || { $L trace compare | grep -q '^ *[1-9.0]*[1-9][0-9.]* -> .* piece$'; }; echo compared $?
