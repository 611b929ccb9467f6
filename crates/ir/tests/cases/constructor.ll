; A constructor is in the home piece alone, with a symbol that makes the linker take that image from an archive.
target triple = "nvptx64-nvidia-cuda"

@llvm.global_ctors = appending global [1 x { i32, ptr, ptr }] [{ i32, ptr, ptr } { i32 65535, ptr @start, ptr null }]
define internal void @start() {
  ret void
}
define weak_odr void @__omp_offloading_1_2_f_l1() {
  ret void
}
