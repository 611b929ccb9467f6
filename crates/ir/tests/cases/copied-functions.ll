; A function that two kernels call is internal in both pieces, and exported once. Unused things go.
target triple = "nvptx64-nvidia-cuda"

define void @exported() #1 {
  ret void
}
define linkonce_odr void @unused() {
  ret void
}
define weak_odr void @__omp_offloading_1_2_f_l3() #0 {
  call void @exported()
  ret void
}
define weak_odr void @__omp_offloading_1_2_f_l9() #0 {
  call void @exported()
  ret void
}
attributes #0 = { "kernel" }
attributes #1 = { noinline }
