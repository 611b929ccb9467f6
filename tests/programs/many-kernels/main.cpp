// Small kernels are compiled in packs, and equal ones once. Each launch must still reach its own kernel.
#include <cstdio>

#pragma omp begin declare target
static unsigned state = 1;
#pragma omp end declare target

template <unsigned N> static unsigned chain() {
  const unsigned before = chain<N - 1>();
  unsigned seen = 0;
#pragma omp target map(from : seen)
  seen = state = state * 31 + N % 12;
  return before ^ seen;
}

template <> unsigned chain<0>() { return 0; }

int main() {
  unsigned expected = 0;
  for (unsigned n = 1, value = 1; n <= 30; ++n)
    expected ^= value = value * 31 + n % 12;
  const unsigned found = chain<30>();
  std::printf("%u\n", found);
  return found == expected ? 0 : 1;
}
