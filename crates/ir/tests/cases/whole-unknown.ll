; Metadata that the splitter does not know may tie symbols together.
target triple = "nvptx64-nvidia-cuda"

define weak_odr void @__omp_offloading_1_2_f_l1() {
  ret void
}
!vendor.groups = !{!0}
!0 = !{ptr @__omp_offloading_1_2_f_l1}
