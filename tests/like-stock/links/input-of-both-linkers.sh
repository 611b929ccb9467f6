# A library of cubins is named both for the host's linker and for nvlink, and changes between two links.
#: with CC="clang $GPU"
#: prints MARK_OLD; MARK_NEW
put m.c '#pragma omp declare target' 'int dev(void);' '#pragma omp end declare target' 'int main(void) { int x;' '#pragma omp target map(x)' 'x = dev();' 'return x; }'
put host.c 'int dev(void) { return 0; }'
cc -O1 -c m.c && clang -c host.c
for v in OLD NEW; do
    put d.c "const char mark[] = \"MARK_$v\";" 'int dev(void) { return mark[5]; }'
    clang --target=nvptx64-nvidia-cuda -march=sm_80 --cuda-path="$CUDA" -O1 -c d.c -o d.cubin
    rm -f libd.a && llvm-ar rc libd.a d.cubin
    cc m.o host.o libd.a -Xoffload-linker libd.a && marks a.out
done
