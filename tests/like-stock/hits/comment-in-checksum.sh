# Debug info can hold a checksum or the size of each file.
#: with CC=clang FLAGS=-g
#: with CC=$NVCC FLAGS=-lineinfo
#: stats {"file_hits": 0}
put a.c '#include "a.h"'
for words in one other; do
    put a.h "char a[] = \"MARK_a\"; // $words"
    go $words $FLAGS -c a.c
done
