#include "kernels.h"
#include <cstdio>

int other();

int main() {
  const int here = twice(count()), there = other();
  std::printf("%d %d\n", here, there);
  return here == 2 && there == 4 ? 0 : 1;
}
