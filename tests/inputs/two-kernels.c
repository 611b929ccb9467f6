// The smallest file that splits.
int main(void) {
  int a = 0, b = 0;
#pragma omp target map(from : a)
  a = 1;
#pragma omp target map(tofrom : b)
  b += 2;
  return a + b != 3;
}
