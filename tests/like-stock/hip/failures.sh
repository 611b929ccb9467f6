# What the backend cannot compile is repaired, or blamed on its line.
#: prints repaired 0; blamed 1 a.hip:10; crashed Cannot select: f64 = fsin
source() { { head -8 $TOOLS/../tests/inputs/kernels.hip; printf '%s\n' "$@"; } >a.hip; }
source 'GLOBAL void fine(long *a) { *a = 1; }' 'GLOBAL void fenced(long *a) { __atomic_thread_fence(__ATOMIC_SEQ_CST); *a = 1; }'
cc_cuda() { $L clang++ -x cuda --cuda-path=$CUDA --offload-arch=sm_80 -O2 -nocudainc -c a.hip 2>said; }
if [ -n "$L" ]; then cc_cuda && grep -q "repaired the kernel 'fenced" said; else ! cc_cuda; fi; echo repaired $?
source 'GLOBAL void fine(long *a) { *a = 1; }' 'GLOBAL void bad(long *a) { asm volatile("no_such_instruction"); }'
$L clang++ --offload-arch=gfx90a -O2 -nogpuinc -nogpulib -c a.hip 2>said; echo blamed $? $(grep -o '^a.hip:10' said | head -1)
source 'GLOBAL void bad(double *a) { a[__builtin_amdgcn_workitem_id_x()] = __builtin_sin(a[__builtin_amdgcn_workitem_id_x()]); }'
$L clang++ --offload-arch=gfx90a -O2 -nogpuinc -nogpulib -fno-crash-diagnostics -c a.hip 2>said
[ -z "$L" ] || sed -i '/^a.hip:9:.*cannot compile this code/!d' said
echo crashed $(sed 's/ \(0x[0-9a-f]*\|t[0-9]*\):\?//g' said | grep -om1 'Cannot select: f64 = fsin')
