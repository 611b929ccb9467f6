// Kernels that need no header, for HIP and for CUDA. They share variables of each kind, and a function that is not inlined.
#define GLOBAL __attribute__((global))
#define DEVICE __attribute__((device))
struct dim3 {
  unsigned x, y, z;
};
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
extern "C" int cudaLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);

__attribute__((constant)) long factors[2] = {3, 5};
DEVICE long counter = 7;
static DEVICE const long table[3] = {10, 20, 30};

DEVICE __attribute__((noinline)) inline long *staged() {
  __attribute__((shared)) long stage[8];
  return stage;
}
DEVICE inline long twice(long x) { return 2 * x; }
DEVICE inline long thrice(long x) { return 3 * x; }

extern "C" GLOBAL void scaled(long *a) {
  constexpr auto known = twice;
  staged()[a[0]] = known(a[1]) * factors[a[0]];
  a[1] = staged()[1] + counter++;
}
extern "C" GLOBAL void looked_up(long *a) {
  staged()[a[0]] = table[a[0]] + EDIT;
  a[1] = staged()[1] * factors[1] + counter++;
}
extern "C" GLOBAL void indirect(long *a) {
  long (*volatile chosen)(long) = a[0] ? twice : thrice;
  a[1] = chosen(a[1]);
}
template <int N> GLOBAL void common(long *a) { a[0] = a[1] * N + factors[0]; }
template GLOBAL void common<11>(long *);
