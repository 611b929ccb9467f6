// The host's copies of these kernels reach each kind of symbol. With a line added or a kernel
// edited, it prints other numbers, so it is compared with stock clang's program.
#include <stdio.h>

#pragma omp declare target
int exported_count = 3;
static int private_count = 4;
extern const double exported_table[] = {1, 2, 3, 4};
inline constexpr double inline_table[] = {5, 6, 7, 8};
double exported(double x) { return x * exported_count; }
static double (*pick(int n))(double);
static double twice(double x) { return 2 * x; }
static double (*pick(int n))(double) { return n ? twice : exported; }
__attribute__((noinline)) inline double never_inlined(double x) { return x + 1; }
inline int &counter() {
  static int calls;
  return calls;
}
#pragma omp end declare target

template <int N> struct Scale {
  __attribute__((noinline)) Scale(int n) : factor(n * N) {}
  int get() const { return factor; }
  int factor;
};
template struct Scale<2>;

#define KERNEL(name, term)                                                                         \
  double name(int n) {                                                                             \
    double sum = 0;                                                                                \
    _Pragma("omp target teams distribute parallel for reduction(+ : sum)") for (int i = 0; i < n; ++i) sum += term; \
    return sum;                                                                                    \
  }

KERNEL(of_exports, exported(i) + exported_table[i % 4])
KERNEL(of_inlines, never_inlined(i) + inline_table[i % 4])
KERNEL(of_the_same_inlines, never_inlined(2 * i) * inline_table[i % 4])
KERNEL(of_a_static, i * private_count)
KERNEL(of_an_address, (pick(i) == twice))
KERNEL(of_a_static_local, counter() + i)

double edited(int n) {
  double sum = 0;
#pragma omp target teams distribute parallel for reduction(+ : sum)
  for (int i = 0; i < n; ++i)
    sum += 1.25 * i + Scale<2>(i).get();
  return sum;
}

int main() {
  exported_count++, private_count++, counter()++;
  try {
    throw never_inlined(inline_table[exported_count % 4]);
  } catch (double thrown) {
    printf("%g %d\n", thrown, pick(1) == twice);
  }
  printf("%g %g %g %g\n", of_exports(9), of_inlines(9), of_the_same_inlines(9), of_a_static(9));
  printf("%g %g %g\n", of_an_address(9), of_a_static_local(9), edited(9));
}
