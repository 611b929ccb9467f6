// Another file replaces a weak function, so a kernel must not get a private copy of it.
#include <stdio.h>

#pragma omp begin declare target
__attribute__((weak)) int policy(void) { return 1; }
extern int strong_file_is_linked;
#pragma omp end declare target

int main(void) {
  int first = 0, second = 0;
#pragma omp target map(from : first)
  first = policy() * strong_file_is_linked;
#pragma omp target map(from : second)
  second = policy() * 10;
  printf("%d %d\n", first, second);
  return first == 2 && second == 20 && strong_file_is_linked ? 0 : 1;
}
