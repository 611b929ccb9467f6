// A kernel for each repair that a source can call for. Each line of the output depends on one of them being right.
#include <stdio.h>

#pragma omp begin declare target
static int total = 40;
static int total_view __attribute__((alias("total")));

// Unless each trip gives its array back, the stack overflows.
static long windows(int width, int trips) {
  long sum = 0;
  for (int trip = 0; trip < trips; ++trip) {
    volatile int window[width];
    window[0] = trip;
    window[width - 1] = 1;
    sum += window[0] + window[width - 1];
  }
  return sum;
}

__attribute__((always_inline)) static inline int ramp(int x) {
  if (x < 3)
    return x;
  volatile int *steps = __builtin_alloca(8 * sizeof(int));
  for (int k = 0; k < 8; ++k)
    steps[k] = x * k;
  return steps[x & 7];
}
#pragma omp end declare target

int main(int argc, char **argv) {
  long sum = 0;
#pragma omp target teams distribute parallel for reduction(+ : sum)
  for (int i = 0; i < 2; ++i)
    sum += windows(60 + argc + i, 5000);
  printf("run-time stack %ld\n", sum);

  int ramps = 0;
#pragma omp target teams distribute parallel for reduction(+ : ramps)
  for (int i = 0; i < 64; ++i)
    ramps += ramp(i * argc);
  printf("fixed stack %d\n", ramps);

  // The first thread hands two values to the last, which waits for them.
  double value = 0, seen = 0;
  char is_ready = 0;
#pragma omp target teams distribute parallel for num_teams(1) thread_limit(64) map(value, seen, is_ready)
  for (int i = 0; i < 64; ++i) {
    if (i == 0) {
#pragma omp atomic write seq_cst
      value = 2.5;
      __atomic_store_n(&is_ready, -3, __ATOMIC_RELEASE);
    } else if (i == 63) {
      char flag;
      while (!(flag = __atomic_load_n(&is_ready, __ATOMIC_ACQUIRE))) {
      }
      seen = value * (signed char)flag;
    }
  }
  printf("ordered accesses %g\n", seen);

  int cells[2] = {0, 0};
#pragma omp target map(cells)
  {
    cells[0] = 6;
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    cells[argc] = cells[0] * 7;
    __atomic_thread_fence(__ATOMIC_RELEASE);
  }
  printf("fences %d\n", cells[1]);

  double x = 0.5 * argc, wide = 0;
  float narrow = 0;
#pragma omp target map(from : wide, narrow)
  {
    wide = __builtin_sin(x) + 10 * __builtin_cos(1e9 * x) + 100 * __builtin_pow(3, x) + 1000 * __builtin_log(x);
    narrow = __builtin_expf((float)x) + 10 * __builtin_log10f((float)x);
  }
  printf("maths %.10f %.4f\n", wide, narrow);

  int aliased = 0;
#pragma omp target
  total_view += argc;
#pragma omp target map(from : aliased)
  aliased = ++total;
  printf("alias %d\n", aliased);
  return !argv;
}
