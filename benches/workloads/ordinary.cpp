// An ordinary source: twelve small kernels behind six standard headers.
#include <algorithm>
#include <cmath>
#include <iostream>
#include <memory>
#include <string>
#include <vector>

using Field = std::vector<double>;

void fill(Field &out, const Field &left, const Field &right) {
  const int n = out.size() - 1;
  double *a = out.data();
  const double *b = left.data(), *c = right.data();
#pragma omp target teams distribute parallel for
  for (int i = 1; i < n; ++i)
    a[i] = 0.5;
}

void scale(Field &out, const Field &left, const Field &right) {
  const int n = out.size() - 1;
  double *a = out.data();
  const double *b = left.data(), *c = right.data();
#pragma omp target teams distribute parallel for
  for (int i = 1; i < n; ++i)
    a[i] = 1.0625 * b[i];
}

void add(Field &out, const Field &left, const Field &right) {
  const int n = out.size() - 1;
  double *a = out.data();
  const double *b = left.data(), *c = right.data();
#pragma omp target teams distribute parallel for
  for (int i = 1; i < n; ++i)
    a[i] = b[i] + c[i];
}

void triad(Field &out, const Field &left, const Field &right) {
  const int n = out.size() - 1;
  double *a = out.data();
  const double *b = left.data(), *c = right.data();
#pragma omp target teams distribute parallel for
  for (int i = 1; i < n; ++i)
    a[i] = b[i] + 1.375 * c[i];
}

void smooth(Field &out, const Field &left, const Field &right) {
  const int n = out.size() - 1;
  double *a = out.data();
  const double *b = left.data(), *c = right.data();
#pragma omp target teams distribute parallel for
  for (int i = 1; i < n; ++i)
    a[i] = 0.25 * (b[i - 1] + 2 * b[i] + b[i + 1]);
}

void gradient(Field &out, const Field &left, const Field &right) {
  const int n = out.size() - 1;
  double *a = out.data();
  const double *b = left.data(), *c = right.data();
#pragma omp target teams distribute parallel for
  for (int i = 1; i < n; ++i)
    a[i] = (b[i + 1] - b[i - 1]) / (2 * c[i]);
}

void pressure(Field &out, const Field &left, const Field &right) {
  const int n = out.size() - 1;
  double *a = out.data();
  const double *b = left.data(), *c = right.data();
#pragma omp target teams distribute parallel for
  for (int i = 1; i < n; ++i)
    a[i] = 0.4 * b[i] * c[i];
}

void sound_speed(Field &out, const Field &left, const Field &right) {
  const int n = out.size() - 1;
  double *a = out.data();
  const double *b = left.data(), *c = right.data();
#pragma omp target teams distribute parallel for
  for (int i = 1; i < n; ++i)
    a[i] = std::sqrt(1.4 * b[i] / c[i]);
}

void limit(Field &out, const Field &left, const Field &right) {
  const int n = out.size() - 1;
  double *a = out.data();
  const double *b = left.data(), *c = right.data();
#pragma omp target teams distribute parallel for
  for (int i = 1; i < n; ++i)
    a[i] = std::min(std::max(b[i], -c[i]), c[i]);
}

void upwind(Field &out, const Field &left, const Field &right) {
  const int n = out.size() - 1;
  double *a = out.data();
  const double *b = left.data(), *c = right.data();
#pragma omp target teams distribute parallel for
  for (int i = 1; i < n; ++i)
    a[i] -= c[i] * (c[i] > 0 ? b[i] - b[i - 1] : b[i + 1] - b[i]);
}

void reflect(Field &out, const Field &left, const Field &right) {
  const int n = out.size() - 1;
  double *a = out.data();
  const double *b = left.data(), *c = right.data();
#pragma omp target teams distribute parallel for
  for (int i = 1; i < n; ++i)
    a[n - i] = -b[i];
}

double energy(Field &out, const Field &left, const Field &right) {
  const int n = out.size() - 1;
  double *a = out.data(), sum = 0;
  const double *b = left.data(), *c = right.data();
#pragma omp target teams distribute parallel for reduction(+ : sum)
  for (int i = 1; i < n; ++i)
    sum += a[i] * (c[i] + 0.5 * b[i] * b[i]);
  return sum;
}
