#pragma omp begin declare target
int exported(int x);
// Under device LTO, LLVM 19 loses a plain increment here, with the stock compiler too.
void add_one(int *x) { *static_cast<volatile int *>(x) = *x + 1; }
int relay(int x) { return exported(x) * 10; }
#pragma omp end declare target
