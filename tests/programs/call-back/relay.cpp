#pragma omp begin declare target
int exported(int x);
void add_one(int *x) { ++*x; }
int relay(int x) { return exported(x) * 10; }
#pragma omp end declare target
