// The threads of a team share variables: a local of the thread that leads them, and an array in shared memory.
#include <cstdio>
#include <omp.h>

#pragma omp begin declare target
// Its local is shared with a parallel region, which may itself be nested in one.
__attribute__((noinline)) static int count_to(int end) {
  int sum = 0;
#pragma omp parallel for reduction(+ : sum)
  for (int i = 1; i <= end; ++i)
    sum += i;
  return sum;
}

__attribute__((noinline)) static int *cell(int index) {
  static int tile[64];
#pragma omp allocate(tile) allocator(omp_pteam_mem_alloc)
  return &tile[index];
}
#pragma omp end declare target

int main() {
  int generic = 0, nested = 0, tiled = 0;
#pragma omp target teams distribute num_teams(3) reduction(+ : generic)
  for (int team = 0; team < 3; ++team)
    generic += count_to(100 + team);
#pragma omp target parallel for reduction(+ : nested)
  for (int i = 0; i < 40; ++i)
    nested += count_to(i);
#pragma omp target map(tofrom : tiled)
  {
#pragma omp parallel for
    for (int i = 0; i < 64; ++i)
      *cell(i) = i;
    for (int i = 0; i < 64; ++i)
      tiled += *cell(i);
  }
  std::printf("%d %d %d\n", generic, nested, tiled);
  return generic == 15454 && nested == 10660 && tiled == 2016 ? 0 : 1;
}
