; The kernel that lets an address escape joins the one that calls indirectly. A region given to the runtime is no escape.
target triple = "nvptx64-nvidia-cuda"

declare void @__kmpc_parallel_51(ptr)
define internal void @target() {
  ret void
}
define weak_odr void @__omp_offloading_1_2_f_l1(ptr %0) {
  store ptr @target, ptr %0
  ret void
}
define weak_odr void @__omp_offloading_1_2_f_l2(ptr %0) {
  call void %0()
  ret void
}
define internal void @region() {
  ret void
}
define weak_odr void @__omp_offloading_1_2_f_l3() {
  call void @__kmpc_parallel_51(ptr @region)
  ret void
}
