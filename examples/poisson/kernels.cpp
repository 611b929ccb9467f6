#include "kernels.h"

#include <cmath>

namespace {
constexpr double pi = 3.14159265358979323846;

// Not an eigenfunction of the stencil, so the solver has real work to do.
double solution(double x, double y) { return x * (1 - x) * std::exp(x) * std::sin(pi * y); }
double source(double x, double y) { return x * (x + 3) * std::exp(x) * std::sin(pi * y) + pi * pi * solution(x, y); }
} // namespace

void fill_source(Grid grid, double *f) {
  const int side = grid.side;
  const double h = grid.spacing();
#pragma omp target teams distribute parallel for collapse(2)
  for (int row = 1; row < side - 1; ++row)
    for (int column = 1; column < side - 1; ++column)
      f[row * side + column] = source(column * h, row * h);
}

double greatest_error(Grid grid, const double *u) {
  const int side = grid.side;
  const double h = grid.spacing();
  double error = 0;
#pragma omp target teams distribute parallel for collapse(2) reduction(max : error)
  for (int row = 0; row < side; ++row)
    for (int column = 0; column < side; ++column)
      error = std::fmax(error, std::fabs(u[row * side + column] - solution(column * h, row * h)));
  return error;
}

void apply_operator(Grid grid, const double *in, double *out) {
  const int side = grid.side;
  const double scale = 1 / (grid.spacing() * grid.spacing());
#pragma omp target teams distribute parallel for collapse(2)
  for (int row = 1; row < side - 1; ++row)
    for (int column = 1; column < side - 1; ++column) {
      const int at = row * side + column;
      out[at] = scale * (4 * in[at] - in[at - 1] - in[at + 1] - in[at - side] - in[at + side]);
    }
}

double dot(Grid grid, const double *x, const double *y) {
  const int cells = grid.cells();
  double sum = 0;
#pragma omp target teams distribute parallel for reduction(+ : sum)
  for (int at = 0; at < cells; ++at)
    sum += x[at] * y[at];
  return sum;
}

void add_scaled(Grid grid, double a, const double *x, double *y) {
  const int cells = grid.cells();
#pragma omp target teams distribute parallel for
  for (int at = 0; at < cells; ++at)
    y[at] += a * x[at];
}

void scale_and_add(Grid grid, double a, const double *x, double *y) {
  const int cells = grid.cells();
#pragma omp target teams distribute parallel for
  for (int at = 0; at < cells; ++at)
    y[at] = x[at] + a * y[at];
}

bool runs_on_device() {
  // A kernel that falls back to the host writes the host's variable.
  int written = 0;
#pragma omp target map(to : written)
  written = 1;
  return !written;
}
