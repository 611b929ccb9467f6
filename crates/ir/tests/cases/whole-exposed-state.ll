; A kernel that calls out may come back here, and must find its own shared memory.
target triple = "nvptx64-nvidia-cuda"

@scratch = internal addrspace(3) global i32 undef
define void @exported() {
  store i32 1, ptr addrspace(3) @scratch
  ret void
}
define weak_odr void @__omp_offloading_1_2_f_l1() {
  ret void
}
