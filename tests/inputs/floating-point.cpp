// Each kernel has arithmetic that one of clang's floating-point modes changes.
// MODE is `parallel`, or empty to give the kernels different execution modes.
#include <cmath>

void contracts(float *a, double *b) {
#pragma omp target MODE map(a[0 : 4], b[0 : 4])
  {
    a[0] = a[1] * a[2] + a[3];
    const double product = b[1] * b[2];
    b[0] = product - b[3];
  }
}

void divides(float *a, double *b, int n) {
#pragma omp target teams distribute parallel for map(a[0 : n], b[0 : n])
  for (int i = 1; i < n; ++i) {
    a[i] = a[i] / a[0] + 1 / std::sqrt(a[i]);
    b[i] = b[i] / 3 + std::sqrt(b[i]);
  }
}

void calls_libdevice(float *a, double *b) {
#pragma omp target MODE map(a[0 : 4], b[0 : 4])
  {
    a[0] = std::sin(a[1]) + std::exp(a[2]) + std::fmax(a[0], a[3]);
    b[0] = std::log(b[1]) + std::pow(b[2], b[3]);
  }
}
