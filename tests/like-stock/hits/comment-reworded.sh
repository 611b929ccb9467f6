# A comment's wording reaches no output, in a header or in the source.
#: with CC=gcc
#: with CC=g++ FLAGS=-g
#: with CC=g++ KFARM_WATCH=ptrace
#: with CC=$NVCC FLAGS=-xcu
#: with CC=clang
#: with CC=clang FLAGS=-ffast-math
#: with CC=clang FLAGS="$BARE_GPU"
#: prints first 0 MARK_one; header 0 MARK_one; source 0 MARK_one; code 0 MARK_two
#: stats {"file_hits": 2}
[ "$FLAGS" != -xcu ] || FLAGS='-x cu'
header() { put a.h "// $1" '/* Two lines,' " * and $1 */" "static inline int g(int x) { // $1" '#pragma omp target map(x)' 'x++;' 'return x; }' "char a[] = \"MARK_$2\";"; }
header one one
put a.c '#include "a.h"' 'int f(int x) { return g(x); } // one'
go first $FLAGS -c a.c
header 'other, longer words' one
go header $FLAGS -c a.c
sed -i 's,// one,// another,' a.c
go source $FLAGS -c a.c
header 'other, longer words' two
go code $FLAGS -c a.c
