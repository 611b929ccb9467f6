; Variables and constants with an address are defined once. A string is copied, and a constant's value stays visible.
target triple = "nvptx64-nvidia-cuda"

@counter = internal global i32 0, align 4
@table = internal constant [2 x i32] [i32 1, i32 2]
@anon.1234abcd.0 = private unnamed_addr constant [2 x i8] c"a\00"
define weak_odr void @__omp_offloading_1_2_f_l3(ptr %0) {
  store ptr @counter, ptr %0
  store ptr @table, ptr %0
  store ptr @anon.1234abcd.0, ptr %0
  ret void
}
