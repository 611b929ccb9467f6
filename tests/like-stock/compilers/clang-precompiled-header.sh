# A header that clang precompiles fits the times of its files.
#: with CC=clang
#: prints 2020 0 MARK_1; 2021 0 MARK_1
#: stats {"file_hits": 0, "uncached": {"file-times": 2}}
put a.c 'char a[] = V;'; put all.h '#define V "MARK_1"'
for year in 2020 2021; do touch -d $year-01-01 all.h; cc -x c-header -c all.h -o all.pch; go $year -include-pch all.pch -c a.c; done
