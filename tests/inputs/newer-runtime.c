// Lets the device runtime of LLVM 21 serve the parallel regions of clang 22 and 23, whose call has one more argument.

void __kmpc_parallel_51(void *place, int thread, int condition, int threads, int binding, void *region, void *wrapper,
                        void **arguments, long count);

__attribute__((always_inline)) void __kmpc_parallel_60(void *place, int thread, int condition, int threads, int binding,
                                                       void *region, void *wrapper, void **arguments, long count,
                                                       int is_strict) {
  __kmpc_parallel_51(place, thread, condition, threads, binding, region, wrapper, arguments, count);
}
