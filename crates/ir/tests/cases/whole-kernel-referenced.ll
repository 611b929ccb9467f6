; A kernel cannot be copied.
target triple = "nvptx64-nvidia-cuda"

@launchable = global ptr @__omp_offloading_1_2_f_l1
define weak_odr void @__omp_offloading_1_2_f_l1() {
  ret void
}
