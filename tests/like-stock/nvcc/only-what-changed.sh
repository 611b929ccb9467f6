# A new architecture is compiled alone, and an edit that leaves the PTX as it was runs no ptxas.
#: with CC=$NVCC
#: stats {"step_hits": {"cicc": 1, "cudafe++": 1, "ptxas": 3, "fatbinary": 1}}
kernel() { put a.cu "__global__ void k(float *a) { float $1 = *a; *a = $1 * 2; }"; }
build() { cc $(printf -- '-gencode arch=compute_%s,code=sm_%s ' "$@") -c a.cu; cuobjdump -sass a.o | cksum; }
kernel x; build 80 80; build 80 80 90 90
kernel renamed; build 80 80 90 90
