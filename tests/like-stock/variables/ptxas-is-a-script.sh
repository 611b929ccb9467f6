# A site's script in ptxas's place takes flags from a variable, and starts a program that may be replaced.
#: no farm, since no agent has the script
#: prints first MARK_a; variable MARK_b; program MARK_bc
put a.c 'int f(int x) {' '#pragma omp target map(x)' 'x++;' 'return x; }'
put stamp.c '#include <stdio.h>' 'int main(int count, char **words) {' \
    '  if (count > 2) fprintf(fopen(words[2], "a"), "MARK_%s%s", words[1], MORE); }'
script ptxas '$CUDA/bin/ptxas "$@" || exit' 'for word; do [ "$last" != --output-file ] || image=$word; last=$word; done' \
    "exec $PWD/stamp \$SITE \$image"
build() { $L clang $BARE_GPU --ptxas-path="$PWD/ptxas" -O1 -c a.c && echo "$1 $(marks a.o)"; }
gcc -DMORE='""' stamp.c -o stamp
SITE=a build first
SITE=b build variable
gcc -DMORE='"c"' stamp.c -o stamp
SITE=b build program
