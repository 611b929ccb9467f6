// Two files have constructors that nothing refers to. Each runs once.
#include <cstdio>

#pragma omp begin declare target
int started;
static struct Begin {
  Begin() { started += 1; }
} start;
#pragma omp end declare target

int other();

int main() {
  int seen = 0;
#pragma omp target map(from : seen)
  seen = started;
  std::printf("%d %d\n", seen, other());
  return seen == 11 && other() == 11 ? 0 : 1;
}
