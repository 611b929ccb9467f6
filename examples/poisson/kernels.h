// The device side of a solver for -laplace(u) = f on the unit square, with u = 0 on its edge.
#pragma once

// A square grid that includes its edge. Every field has `cells()` values, and must be mapped to the device.
struct Grid {
  int side;

  int cells() const { return side * side; }
  double spacing() const { return 1.0 / (side - 1); }
};

// The right-hand side whose solution is known.
void fill_source(Grid grid, double *f);
// The greatest distance of `u` from that solution.
double greatest_error(Grid grid, const double *u);

// out = -laplace(in), by the five-point stencil.
void apply_operator(Grid grid, const double *in, double *out);
double dot(Grid grid, const double *x, const double *y);
// y += a * x
void add_scaled(Grid grid, double a, const double *x, double *y);
// y = x + a * y
void scale_and_add(Grid grid, double a, const double *x, double *y);

bool runs_on_device();
