// A kernel calls another file, which calls back to a function that needs the device runtime: its local escapes.
#include <cstdio>

#pragma omp begin declare target
int relay(int x);
void add_one(int *x);
int exported(int x) {
  add_one(&x);
  return x;
}
#pragma omp end declare target

int main() {
  int alone = 0, relayed = 0;
#pragma omp target map(from : alone)
  alone = 12345;
#pragma omp target map(from : relayed)
  relayed = relay(4);
  std::printf("%d %d\n", alone, relayed);
  return alone == 12345 && relayed == 50 ? 0 : 1;
}
