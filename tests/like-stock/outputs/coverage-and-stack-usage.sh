# A split source has stock's coverage and stack usage.
#: with CC="clang $BARE_GPU"
#: shows #####:    6:
#: shows a.c:1:main
#: stats {"source_hits": 1, "pieces_compiled": 1}
put a.c 'int main(void) {' '  int x = 0;' '#pragma omp target map(x)' '  x++;' '  if (x > 5)' '    return 1;' '  return 0;' '}'
for round in 1 2; do
    mkdir out; cd out; cc --coverage -fstack-usage -c ../a.c; $CC --coverage a.o; OMP_TARGET_OFFLOAD=DISABLED ./a.out
    llvm-cov gcov -t a.gcda | grep -v ' 0:'; sed -E 's/offloading_[0-9a-f]+_[0-9a-f]+/K/; s/.*:__llvm/llvm/' a.su; cd ..; rm -r out
done
