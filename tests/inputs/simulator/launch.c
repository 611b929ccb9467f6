// launch CUBIN KERNEL ARGUMENT...: runs a kernel on one thread through the CUDA driver.
// An argument is a 64-bit number, or `@1,2` for a buffer of such numbers. The buffers are printed afterwards, in hex.
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_ARGUMENTS = 8, MAX_WORDS = 8 };

static void check(CUresult status) {
  if (status != CUDA_SUCCESS) {
    printf("the driver returned %d\n", status);
    exit(1);
  }
}

int main(int argc, char **argv) {
  static char image[1 << 22];
  FILE *file = fopen(argv[1], "rb");
  if (!file)
    return 2;
  const size_t size = fread(image, 1, sizeof image, file);
  if (fclose(file) || size == 0)
    return 2;
  CUcontext context;
  CUmodule module;
  CUfunction kernel;
  check(cuInit(0));
  check(cuDevicePrimaryCtxRetain(&context, 0));
  check(cuCtxSetCurrent(context));
  check(cuModuleLoadData(&module, image));
  check(cuModuleGetFunction(&kernel, module, argv[2]));

  CUdeviceptr values[MAX_ARGUMENTS];
  unsigned long long words[MAX_WORDS];
  void *pointers[MAX_ARGUMENTS];
  size_t counts[MAX_ARGUMENTS] = {0};
  for (int i = 0; i < argc - 3; ++i) {
    char *text = argv[i + 3];
    pointers[i] = &values[i];
    values[i] = strtoull(text, NULL, 0);
    while (*text == '@' || *text == ',')
      words[counts[i]++] = strtoull(text + 1, &text, 0);
    if (counts[i]) {
      check(cuMemAlloc(&values[i], counts[i] * sizeof *words));
      check(cuMemcpyHtoD(values[i], words, counts[i] * sizeof *words));
    }
  }
  check(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, pointers, NULL));
  for (int i = 0; i < argc - 3; ++i) {
    if (counts[i])
      check(cuMemcpyDtoH(words, values[i], counts[i] * sizeof *words));
    for (size_t word = 0; word < counts[i]; ++word)
      printf("%llx ", words[word]);
  }
}
