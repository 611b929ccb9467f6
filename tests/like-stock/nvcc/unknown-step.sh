# A command with a step that kfarm does not know is cached whole.
#: with CC=$NVCC
#: prints 0 1; 0 1
#: stats {"file_hits": 1, "whole_modules": {"unsupported-flag": 1}}
put a.cu '__global__ void k(float *a) { *a *= 2; }'
for round in 1 2; do
    rm -f a.o a.ptx; cc -arch=sm_80 --keep -c a.cu; echo $? $(grep -c '\.entry' a.ptx)
done
