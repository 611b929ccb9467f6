// Times four kinds of kernel, and checks their results. Without an argument it prints a size that takes long enough to
// time. With that size, it prints the best time of each kernel in seconds.
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <omp.h>

#pragma omp begin declare target
static double factor = 3;
__attribute__((noinline)) static double scaled(double x) { return factor * x; }
#pragma omp end declare target

static const int ROW = 1024;

static void fill(double *a, long n) {
#pragma omp target teams distribute parallel for is_device_ptr(a)
  for (long i = 0; i < n; ++i)
    a[i] = static_cast<double>(i % 4);
}

static void stream(const double *a, double *b, long n) {
#pragma omp target teams distribute parallel for is_device_ptr(a, b)
  for (long i = 0; i < n; ++i)
    b[i] = scaled(a[i]);
}

static void maths(const double *a, double *b, long n) {
#pragma omp target teams distribute parallel for is_device_ptr(a, b)
  for (long i = 0; i < n; ++i)
    b[i] = std::exp(std::log(a[i] + 1)) * 3 - 3;
}

// One thread of each team runs the code between the two directives.
static void generic(const double *a, double *b, long n) {
#pragma omp target teams distribute is_device_ptr(a, b)
  for (long row = 0; row < n / ROW; ++row) {
    const double step = scaled(a[row * ROW + 1]);
#pragma omp parallel for
    for (long i = row * ROW; i < (row + 1) * ROW; ++i)
      b[i] = a[i] * step;
  }
}

static double total(const double *b, long n) {
  double sum = 0;
#pragma omp target teams distribute parallel for is_device_ptr(b) reduction(+ : sum)
  for (long i = 0; i < n; ++i)
    sum += b[i];
  return sum;
}

template <class Kernel> static double best_time(Kernel kernel) {
  double best = HUGE_VAL;
  for (int round = 0; round < 5; ++round) {
    const double start = omp_get_wtime();
    kernel();
    best = std::fmin(best, omp_get_wtime() - start);
  }
  return best;
}

static double *allocate(long n) {
  void *memory = omp_target_alloc(n * sizeof(double), omp_get_default_device());
  if (!memory) {
    std::fputs("error: the GPU is out of memory\n", stderr);
    std::exit(1);
  }
  return static_cast<double *>(memory);
}

static long choose_size() {
  for (long n = 4L * ROW;; n *= 4) {
    double *a = allocate(n);
    const double seconds = best_time([&] { fill(a, n); });
    omp_target_free(a, omp_get_default_device());
    if (seconds > 1e-3 || n >= 1L << 26)
      return n;
  }
}

int main(int argc, char **argv) {
  if (argc < 2) {
    std::printf("%ld\n", choose_size());
    return 0;
  }
  const long n = std::atol(argv[1]);
  double *a = allocate(n), *b = allocate(n);
  fill(a, n);
  const struct {
    const char *name;
    void (*run)(const double *, double *, long);
  } kernels[] = {{"stream", stream}, {"maths", maths}, {"generic mode", generic}};
  for (const auto &kernel : kernels) {
    fill(b, n);
    std::printf("%s %.9f\n", kernel.name, best_time([&] { kernel.run(a, b, n); }));
    if (!(std::fabs(total(b, n) / static_cast<double>(n) - 4.5) < 1e-9)) {
      std::fprintf(stderr, "error: the result of the kernel '%s' is wrong\n", kernel.name);
      return 1;
    }
  }
  std::printf("reduction %.9f\n", best_time([&] { total(b, n); }));
}
