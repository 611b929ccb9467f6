// Stands in for libcuda on an sm_90 GPU. It logs to driver.log, and FAIL=load or FAIL=lookup makes that step fail.
#define _GNU_SOURCE
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static _Thread_local CUcontext current;
static _Thread_local char *image;
static _Thread_local size_t image_size;

static CUresult note(const char *text, int fails, CUresult error) {
  FILE *log = fopen("driver.log", "a");
  if (!log)
    abort();
  fputs(text, log);
  fclose(log);
  return !current ? CUDA_ERROR_INVALID_CONTEXT : fails ? error : CUDA_SUCCESS;
}

static int told_to_fail(const char *step) {
  const char *failing = getenv("FAIL");
  return failing && !strcmp(failing, step);
}

CUresult cuInit(unsigned flags) { return flags ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice *device, int ordinal) { return *device = ordinal, CUDA_SUCCESS; }
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  *value = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR   ? 9
           : attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR ? 0
                                                                       : -1;
  return CUDA_SUCCESS;
}
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  static char primary;
  note("retain ", 0, CUDA_SUCCESS);
  return *context = (CUcontext)&primary, CUDA_SUCCESS;
}
CUresult cuDevicePrimaryCtxRelease(CUdevice device) { return note(" release\n", 0, CUDA_SUCCESS), CUDA_SUCCESS; }
CUresult cuCtxSetCurrent(CUcontext context) { return current = context, CUDA_SUCCESS; }
CUresult cuLinkCreate(unsigned count, CUjit_option *options, void **values, CUlinkState *state) {
  return *state = malloc(1), CUDA_SUCCESS;
}
CUresult cuLinkAddData(CUlinkState state, CUjitInputType type, void *data, size_t size, const char *name, unsigned count,
                       CUjit_option *options, void **values) {
  image = data, image_size = size;
  return note("link ", type != CU_JIT_INPUT_CUBIN || memcmp(data, "\177ELF", 4), CUDA_ERROR_INVALID_IMAGE);
}
CUresult cuLinkComplete(CUlinkState state, void **linked, size_t *size) {
  return *linked = image, *size = image_size, CUDA_SUCCESS;
}
CUresult cuLinkDestroy(CUlinkState state) { return free(state), CUDA_SUCCESS; }
CUresult cuModuleLoadData(CUmodule *module, const void *linked) {
  *module = (CUmodule)linked;
  return note("load ", told_to_fail("load"), CUDA_ERROR_OUT_OF_MEMORY);
}
CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  *function = memmem(module, image_size, name, strlen(name) + 1);
  return note(name, !*function || told_to_fail("lookup"), CUDA_ERROR_NOT_FOUND);
}
CUresult cuModuleUnload(CUmodule module) { return note(" unload", 0, CUDA_SUCCESS); }
