# Such an output is not shared.
#: with CC=clang
#: with CC=gcc
#: prints work/one; work/two; work/two
#: stats {"file_hits": 1}
for top in $PWD/one $PWD/two $PWD/two; do
    put $top/a.c 'char a[] = WHERE;'; script $top/cc "exec $CC -DWHERE=\\\"\$(pwd)\\\" \"\$@\""
    (cd $top; KFARM_BASE_DIR=$top $L ./cc -c a.c; grep -ao 'work/[a-z]*' a.o)
done
