__global__ void twice(float *a) { a[threadIdx.x] *= 2; }
