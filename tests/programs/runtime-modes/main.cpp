// A generic kernel and an SPMD kernel share a function that asks the device runtime how it is being run.
#include <cstdio>
#include <omp.h>

#pragma omp begin declare target
__attribute__((noinline)) static int depth() { return omp_get_level(); }
int visits;
#pragma omp end declare target

int main() {
  int outside = -1, inside = 0, sum = 0;
#pragma omp target map(tofrom : outside, inside)
  {
    outside = depth();
#pragma omp parallel num_threads(2)
#pragma omp master
    inside = depth() - outside;
  }
#pragma omp target parallel for reduction(+ : sum)
  for (int i = 0; i < 100; ++i) {
    sum += depth() > 0;
#pragma omp atomic
    ++visits;
  }
#pragma omp target update from(visits)
  std::printf("%d %d %d\n", inside, sum, visits);
  return inside == 1 && sum == 100 && visits == 100 ? 0 : 1;
}
