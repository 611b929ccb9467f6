# A flag that kfarm does not know keeps the steps only if nvcc forwards it to the host's compiler.
#: with CC=$NVCC
#: prints 0; 0
#: stats {"whole_modules": {"unsupported-flag": 1}}
put a.cu '__global__ void k(float *a) { *a *= 2; }'
cc -arch=sm_80 -forward-unknown-to-host-compiler -fno-strict-aliasing -Wall -march=x86-64 -c a.cu; echo $?
# nvcc takes this for a library, which no step of a compile names.
cc -arch=sm_80 -lm -c a.cu; echo $?
