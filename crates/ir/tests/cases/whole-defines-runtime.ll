; The runtime in every piece would have to bind to this definition.
target triple = "nvptx64-nvidia-cuda"

define ptr @malloc(i64 %0) {
  ret ptr null
}
define weak_odr void @__omp_offloading_1_2_f_l1() {
  ret void
}
