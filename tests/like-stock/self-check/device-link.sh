# nvlink goes by its priority. A reused link is checked, and is wrong only when that differs.
#: prints MARK_0; MARK_0; MARK_5
#: stats {"checked_hits": 2, "wrong_hits": 1}
put a.c 'int main(int x, char **words) {' '#pragma omp target map(x)' 'x--;' 'return x; }'
mkdir -p cuda/bin && ln -s "$CUDA"/{nvvm,include,lib64} cuda && ln -s "$CUDA/bin/ptxas" cuda/bin
script cuda/bin/nvlink '$CUDA/bin/nvlink "$@" || exit' 'while [ $1 != -o ]; do shift; done' "echo MARK_\$((\$(nice) - $(nice))) >> \$2"
flags="${GPU/--cuda-path=$CUDA/--cuda-path=$PWD/cuda}"
clang $flags -c a.c
for step in 0:0 0:1 5:1; do
    KFARM_STRICT=0 KFARM_CHECK=${step#*:} nice -n ${step%:*} $L clang $flags a.o && marks a.out
done
