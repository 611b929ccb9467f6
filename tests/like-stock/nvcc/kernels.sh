# `kfarm kernels` has the registers that ptxas reports, and finds a static kernel in the baseline of another folder.
#: with CC=$NVCC FLAGS=-rdc=true
#: thoroughly with CC=$NEW_NVCC FLAGS=
#: shows worse 1
build() {
    put $1/a.cu "static __global__ void own(float *a) { float s[$2]; for (int i = 0; i < $2; i++) s[i] = a[i]; __syncthreads();" \
        "for (int i = 0; i < $2; i++) a[i] = s[$2 - 1 - i]; }" 'void f() { own<<<1, 1>>>(nullptr); }'
    cc -arch=sm_80 $FLAGS -Xptxas -v -c $1/a.cu -o $1/a.o 2>$1/said
    if [ -z "$L" ]; then grep -o '[0-9]* registers' $1/said | tr -d a-z' '; else $L kernels $1/a.o --json | tee $1/json | grep '"registers"' | tr -dc '0-9\n'; fi
}
build old 2; build new 60
if [ -z "$L" ]; then echo worse 1; else $L kernels new/a.o --baseline old/json >report 2>&1; echo worse $?; fi
