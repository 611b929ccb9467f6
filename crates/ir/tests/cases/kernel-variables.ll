; A piece has its kernel's environment, the runtime's settings, and its own part of each list.
target triple = "nvptx64-nvidia-cuda"

%struct.Environment.7 = type { i8 }
@__omp_rtl_debug_kind = weak_odr hidden constant i32 0
@__omp_offloading_1_2_f_l3_kernel_environment = weak_odr protected constant %struct.Environment.7 { i8 1 }
@__omp_offloading_1_2_f_l9_exec_mode = weak protected constant i8 2
@llvm.compiler.used = appending global [1 x ptr] [ptr @__omp_offloading_1_2_f_l9_exec_mode], section "llvm.metadata"
define weak_odr void @__omp_offloading_1_2_f_l3() {
  ret void
}
define weak_odr void @__omp_offloading_1_2_f_l9() {
  ret void
}
!omp_offload.info = !{!0}
!nvvm.annotations = !{!1, !2}
!llvm.module.flags = !{!3}
!0 = !{i32 0, i32 1, i32 2, !"f", i32 3, i32 0, i32 0}
!1 = !{ptr @__omp_offloading_1_2_f_l3, !"kernel", i32 1}
!2 = !{ptr @__omp_offloading_1_2_f_l9, !"kernel", i32 1}
!3 = !{i32 7, !"openmp-device", i32 51}
