# An edit to host code reuses each architecture's bitcode. The stock link makes stock's code of it.
#: with CC=clang++
#: with CC=$TOOLS/llvm-23/bin/clang++
#: with CC=clang++ FARM=clang
#: thoroughly with CC=clang++ FLAGS=--offload-compress
#: thoroughly with CC=$TOOLS/llvm-21/bin/clang++
#: thoroughly with CC=clang++-22 FLAGS=--offload-new-driver
#: shows gfx942
#: stats {"pieces": 6, "piece_hits": 2, "fallbacks": {}, "whole_modules": {}}
flags="$FLAGS --offload-arch=gfx90a --offload-arch=gfx942 -fgpu-rdc -O2 -w -nogpuinc -nogpulib -fPIC"
cp $TOOLS/../tests/inputs/kernels.hip a.hip; echo 'DEVICE long total; DEVICE long next(long x) { return x + counter; }' >>a.hip
{ head -8 a.hip; echo 'extern DEVICE long total; DEVICE long next(long); extern "C" GLOBAL void other(long *a) { total = next(*a); }'; } >b.hip
cc $flags -DEDIT=1 -MD -c a.hip
echo 'int of_the_host() { return 1; }' >>a.hip
cc $flags -DEDIT=1 -MD -c a.hip; cc $flags -c b.hip
cat a.d; llvm-nm a.o | grep -c of_the_host
$CC $flags --hip-link -no-hip-rt -shared a.o b.o -o a.so
for image in $(hip_images a.so); do
    echo $(llvm-readelf --notes $image | grep -o 'gfx[0-9a]*') $(llvm-nm $image | grep -c '\.kd$') $(instructions $image other,looked_up)
done | sort
