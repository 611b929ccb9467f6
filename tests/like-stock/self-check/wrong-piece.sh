# ptxas goes by its priority. A checked compile replaces the pieces, whether the source is a hit or was edited.
#: with EDIT=
#: with EDIT="int more;"
#: prints same as fresh; same as fresh
#: stats {"checked_hits": 1, "wrong_hits": 1}
put a.c 'int f(int x) {' '#pragma omp target map(x)' 'x++;' '#pragma omp target map(x)' 'x *= 3;' 'return x; }'
script ptxas "[ \$(nice) = $(nice) ] || set -- \"\$@\" -O0" 'exec $CUDA/bin/ptxas "$@"'
build() { KFARM_STRICT=0 nice -n "$1" $L clang $BARE_GPU --ptxas-path="$PWD/ptxas" -O1 -c a.c -o "$2"; }
size() { stat -c %s "$1"; }
build 0 stale.o
echo "$EDIT" | grep . >>a.c
KFARM_DIR=$PWD/empty build 5 fresh.o
KFARM_CHECK=1 build 5 checked.o
KFARM_MANIFEST=0 build 5 later.o
for object in checked.o later.o; do
    [ "$(size $object)" = "$(size fresh.o)" ] && [ "$(size $object)" != "$(size stale.o)" ] && echo same as fresh
done
