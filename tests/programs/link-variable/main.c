// The host finds a `link` variable through a pointer, whose name holds the inode if the variable is static.
#include <stdio.h>

int visible[2] = {1, 2};
static int hidden[2] = {10, 20};
#pragma omp declare target link(visible, hidden)

int main(void) {
#pragma omp target map(tofrom : visible, hidden)
  hidden[0] += visible[1];
#pragma omp target map(tofrom : visible, hidden)
  visible[0] += hidden[0];
  printf("%d %d\n", visible[0], hidden[0]);
  return visible[0] == 13 && hidden[0] == 12 ? 0 : 1;
}
