; The linker may replace a weak function, so each piece has it as it stands.
target triple = "nvptx64-nvidia-cuda"

define weak void @hook() {
  ret void
}
define weak_odr void @__omp_offloading_1_2_f_l1() {
  call void @hook()
  ret void
}
