// Solves Poisson's equation by conjugate gradients on two grids, and checks the answers against the exact solution:
// the error must be small, and must fall by four when the spacing halves.
#include "kernels.h"

#include <cmath>
#include <cstdio>
#include <vector>

static double solve(Grid grid) {
  const int cells = grid.cells();
  std::vector<double> fields(4 * cells);
  double *u = fields.data(), *residual = u + cells, *direction = residual + cells, *product = direction + cells;
  double error = 0;
  int steps = 0;
#pragma omp target data map(to : u[0 : 4 * cells])
  {
    fill_source(grid, residual);
    double norm = dot(grid, residual, residual), keep = 0;
    for (const double goal = 1e-20 * norm; norm > goal && steps < cells; ++steps) {
      scale_and_add(grid, keep, residual, direction);
      apply_operator(grid, direction, product);
      const double step = norm / dot(grid, direction, product), before = norm;
      add_scaled(grid, step, direction, u);
      add_scaled(grid, -step, product, residual);
      norm = dot(grid, residual, residual);
      keep = norm / before;
    }
    error = greatest_error(grid, u);
  }
  std::printf("%3d x %-3d %4d steps, greatest error %.3e\n", grid.side, grid.side, steps, error);
  return error;
}

int main() {
  const double coarse = solve({33}), fine = solve({65});
  const bool correct = fine < 1e-3 && std::fabs(coarse / fine - 4) < 0.1;
  std::printf("solved on the %s: %s\n", runs_on_device() ? "device" : "host", correct ? "correct" : "WRONG");
  return correct ? 0 : 1;
}
