// A kernel fills shared memory and calls another file, which calls back to a function that reads it.
#include <cstdio>
#include <omp.h>

#pragma omp begin declare target
__attribute__((noinline)) static int *cell(int index) {
  static int tile[8];
#pragma omp allocate(tile) allocator(omp_pteam_mem_alloc)
  return &tile[index];
}
int read_cell(int index) { return *cell(index); }
int relay(int index);
#pragma omp end declare target

int main(int argc, char **) {
  int alone = 0, relayed = 0;
#pragma omp target map(from : alone)
  alone = 12345;
#pragma omp target map(from : relayed)
  {
    *cell(argc) = 7;
    relayed = relay(argc);
  }
  std::printf("%d %d\n", alone, relayed);
  return alone == 12345 && relayed == 70 ? 0 : 1;
}
