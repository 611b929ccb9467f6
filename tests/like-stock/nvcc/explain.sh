# A step that hits does not hide why the whole compile missed, and a compile that fails is not called done.
#: with CC=$NVCC
#: prints explained 0; failed 0
put a.cu '__global__ void k(int *a) { *a = 1; }'
cc -c a.cu
cc -c a.cu -o a.o
[ -z "$L" ] || $L explain a.o | grep -q 'the flag `-o` is new'; echo explained $?
put a.cu 'wrong'
KFARM_VERBOSE=1 cc -c a.cu 2>said; echo failed $(grep -c 'compiled the file' said)
