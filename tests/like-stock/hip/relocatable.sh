# A link of relocatable code has stock's instructions. A second program reuses the pieces of a library that they share.
#: with CC=clang++
#: with CC=$TOOLS/llvm-23/bin/clang++
#: thoroughly with CC=$TOOLS/llvm-21/bin/clang++
#: thoroughly with CC=clang++-22 FLAGS=--offload-new-driver
#: shows first 5
#: stats {"lto_links": 2, "kernels": 10, "hits": 4, "fallbacks": {}, "whole_modules": {}}
hip() { cc $FLAGS --offload-arch=gfx90a -fgpu-rdc -O2 -w -nogpuinc -nogpulib -fPIC "$@"; }
cp $TOOLS/../tests/inputs/kernels.hip lib.hip; echo 'DEVICE long next(long x) { return x + counter; }' >>lib.hip
hip -DEDIT=1 -c lib.hip; ar rcs lib.a lib.o
for name in first second; do
    { head -8 lib.hip; echo "DEVICE long next(long); extern \"C\" GLOBAL void $name(long *a) { *a = next(${#name}); }"; } >$name.hip
    hip -c $name.hip; hip --hip-link -no-hip-rt -shared $name.o -Wl,--whole-archive lib.a -Wl,--no-whole-archive -o $name.so 2>&1
    image=$(hip_images $name.so)
    echo $name $(llvm-nm $image | grep -c '\.kd$') $(instructions $image $name,looked_up)
done
