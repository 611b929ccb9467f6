// One SPMD kernel and one generic-mode kernel.
struct alignas(8) Pair {
  double first, second;
};

void gather(const Pair *from, Pair *to, int count, int from_step, int to_step) {
#pragma omp target teams distribute parallel for is_device_ptr(from, to)
  for (unsigned long i = 0; i < count; ++i)
    to[i * to_step] = from[i * from_step];
}

void moments(const double *samples, const double *weights, double *sums, long rows, long columns) {
#pragma omp target teams distribute is_device_ptr(samples, weights, sums)
  for (long row = 0; row < rows; ++row) {
    const double *a = samples + 4 * row * columns, *b = a + columns, *c = b + columns, *d = c + columns;
    double sum_a = 0, sum_b = 0, sum_c = 0, sum_d = 0;
#pragma omp parallel for reduction(+ : sum_a, sum_b, sum_c, sum_d)
    for (unsigned long i = 0; i < columns; ++i) {
      sum_a += a[i] * weights[i];
      sum_b += b[i] * weights[i];
      sum_c += c[i] * weights[i];
      sum_d += d[i] * weights[i];
    }
    sums[row] = sum_a * sum_b + sum_c * sum_d;
  }
}
