// Fails unless its kernel runs on a GPU.
#include <cstdio>

int main() {
  int on_gpu = 0;
#pragma omp target map(tofrom : on_gpu)
  {
#ifdef __NVPTX__
    on_gpu = 1;
#else
    on_gpu = 0;
#endif
  }
  if (!on_gpu)
    std::fputs("error: its kernel ran on the host\n", stderr);
  return !on_gpu;
}
