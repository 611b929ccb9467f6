// Two kernels read a table that takes most of the GPU's constant memory, so there is no room for a copy.
#include <cstdio>
#include <omp.h>

#pragma omp begin declare target
static int look_up(int index) {
  static const int table[10000] = {5, 6, 7};
#pragma omp allocate(table) allocator(omp_const_mem_alloc)
  return table[index];
}
#pragma omp end declare target

int main(int argc, char **) {
  int first = 0, second = 0, third = 0;
#pragma omp target map(from : first)
  first = look_up(argc);
#pragma omp target map(from : second)
  second = look_up(argc + 1) * 10;
#pragma omp target map(from : third)
  third = argc;
  std::printf("%d %d %d\n", first, second, third);
  return first == 6 && second == 70 && third == 1 ? 0 : 1;
}
