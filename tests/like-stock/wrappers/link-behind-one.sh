# A link gets its offload flags from the wrapper, and its device LTO is still kfarm's.
#: prints 0
#: stats {"lto_links": 1}
put a.c 'int main(int x, char **words) {' '#pragma omp target map(x)' 'x--;' 'return x; }'
script CC "exec clang $SIM -O1 -foffload-lto \"\$@\""
$L ./CC -c a.c && $L ./CC a.o && simulate ./a.out
echo $?
