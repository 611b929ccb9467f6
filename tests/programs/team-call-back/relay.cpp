#pragma omp begin declare target
int read_cell(int index);
int relay(int index) { return read_cell(index) * 10; }
#pragma omp end declare target
