#pragma omp begin declare target
int policy(void) { return 2; }
int strong_file_is_linked = 1;
#pragma omp end declare target
