// The address of a constant is the same in every kernel, and a pointer in a global leads to the real variable.
#include <cstdio>

#pragma omp begin declare target
static const int primes[4] = {2, 3, 5, 7};
template <int N> struct Powers { static constexpr int of[3] = {1, N, N * N}; };
static int counter = 40;
static int *const counted = &counter;
static const char *const names[2] = {"left", "right"};
const void *kept[3];
#pragma omp end declare target

int main(int argc, char **) {
#pragma omp target
  {
    kept[0] = &primes[argc];
    kept[1] = Powers<3>::of;
    kept[2] = names[argc];
    *counted += 2;
  }
  int same = 0, value = 0;
#pragma omp target map(from : same, value)
  {
    same = (kept[0] == &primes[argc]) + (kept[1] == Powers<3>::of) + (kept[2] == names[argc]);
    value = counter + primes[argc] + Powers<3>::of[argc + 1];
  }
  std::printf("%d %d\n", same, value);
  return same == 3 && value == 54 ? 0 : 1;
}
