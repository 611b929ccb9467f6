; Private shared memory is copied. Constant memory is too scarce for that, so its user joins the home piece.
target triple = "nvptx64-nvidia-cuda"

@scratch = internal addrspace(3) global i32 undef
@coefficient = addrspace(4) global i32 5
define weak_odr void @__omp_offloading_1_2_f_l1() {
  store i32 1, ptr addrspace(3) @scratch
  ret void
}
define weak_odr void @__omp_offloading_1_2_f_l2() {
  %1 = load i32, ptr addrspace(4) @coefficient
  ret void
}
