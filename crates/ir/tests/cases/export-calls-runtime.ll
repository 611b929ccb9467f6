; The home piece is tried without the runtime, to see whether the call outlasts the optimiser.
target triple = "nvptx64-nvidia-cuda"

declare ptr @__kmpc_alloc_shared(i64)
define ptr @exported() {
  %1 = call ptr @__kmpc_alloc_shared(i64 4)
  ret ptr %1
}
define weak_odr void @__omp_offloading_1_2_f_l1() {
  ret void
}
