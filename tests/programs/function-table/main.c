// Kernels reach functions only through a table in a global's initialiser. A third kernel has no part in it.
#include <stdio.h>

#pragma omp begin declare target
static int calls;
static int negate(int x) { return ++calls, -x; }
static int cube(int x) { return ++calls, x * x * x; }
static int (*table[2])(int) = {negate, cube};
#pragma omp end declare target

int main(int argc, char **argv) {
  int first = 0, second = 0, count = 0;
#pragma omp target map(from : first)
  first = table[argc](3);
#pragma omp target map(from : second)
  second = table[argc - 1] == negate ? table[argc - 1](3) : 0;
#pragma omp target map(from : count)
  count = calls;
  printf("%d %d %d\n", first, second, count);
  return argv && first == 27 && second == -3 && count == 2 ? 0 : 1;
}
