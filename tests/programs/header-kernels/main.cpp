#define OWN 7
#include "kernels.h"
#include <cstdio>

int other();

int main() {
  const int here = twice(own()), there = other();
  std::printf("%d %d\n", here, there);
  return here == 14 && there == 600 ? 0 : 1;
}
