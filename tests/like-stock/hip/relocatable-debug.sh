# With debug info too, a second program reuses a library's pieces, and has stock's lines and variables.
#: with CC=clang++
#: thoroughly with CC=$TOOLS/llvm-23/bin/clang++
#: shows staging
#: stats {"lto_links": 2, "kernels": 6, "hits": 2, "fallbacks": {}, "whole_modules": {}}
hip() { cc --offload-arch=gfx90a -fgpu-rdc -O2 -g -w -nogpuinc -nogpulib -fPIC "$@"; }
head -8 $TOOLS/../tests/inputs/kernels.hip >start.h
put lib.hip '#include "start.h"' 'namespace n { static __attribute__((shared)) long staging[8]; }' 'DEVICE long next(long x) { return x + 1; }' \
    'GLOBAL void one(long *a) { n::staging[a[0]] = 1; a[1] = n::staging[a[2]]; }' 'GLOBAL void two(long *a) { *a *= 2; }'
hip -c lib.hip
for name in first second; do
    put $name.hip '#include "start.h"' "DEVICE long next(long); GLOBAL void $name(long *a) { *a = next(*a + ${#name}); }"
    hip -c $name.hip; hip --hip-link -no-hip-rt -shared $name.o lib.o -o $name.so 2>&1
    image=$(hip_images $name.so)
    llvm-dwarfdump-22 --debug-line $image | awk '/^0x/ && $2 { print $2 }' | sort -nu
    llvm-dwarfdump-22 $image | grep -o 'staging\|[a-z]*\.hip' | sort -u
done
