; Assembly that names a symbol hides a reference.
target triple = "nvptx64-nvidia-cuda"

@hidden = internal global i32 0
define weak_odr void @__omp_offloading_1_2_f_l1() {
  call void asm sideeffect "st.global.u32 [hidden], 1;", ""(), !srcloc !0
  ret void
}
!0 = !{i64 120}
