# A split source has stock's entries under -MJ.
#: with CC="clang $BARE_GPU"
#: shows "arguments"
#: stats {"file_hits": 1}
put a.c 'int f(int x) {' '#pragma omp target map(x)' 'x++;' 'return x; }'
for round in 1 2; do cc -MJa.json -c a.c; sed -E 's#"/[^"]*-[0-9a-f]{6}[.]#"T.#g' a.json; rm a.json; done
