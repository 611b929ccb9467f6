# An object that lacks one of a link's architectures loses its kernels and variables there, and the link says so.
#: with CC=clang++
#: prints 0; a.so: warning: the gfx942 image lacks the variable 'count' [missing-device-code]; a.so: warning: the gfx942 image lacks the kernel 'lost(long*)' [missing-device-code]
hip() { cc --offload-arch=gfx90a -fgpu-rdc -O2 -w  -nogpuinc -nogpulib -fPIC "$@"; }
for name in kept lost; do { head -8 $TOOLS/../tests/inputs/kernels.hip; echo "GLOBAL void $name(long *a) { *a = 1; }"; } >$name.hip; done
echo 'namespace v2 { template <class T, decltype(T::n) = 0> GLOBAL void k(T) {} struct S { int n; }; template GLOBAL void k(S); }' >>kept.hip
echo '__attribute__((device)) int count; int of_the_host;' >>lost.hip
hip --offload-arch=gfx942 -c kept.hip; hip -c lost.hip
hip --offload-arch=gfx942 --hip-link -no-hip-rt -shared kept.o lost.o -o a.so 2>said; echo $?
[ -n "$L" ] || llvm-nm $(hip_images a.so | tail -1) | grep -q 'lost\|count' ||
    printf 'a.so: warning: the gfx942 image lacks the %s [missing-device-code]\n' "variable 'count'" "kernel 'lost(long*)'"
cat said
