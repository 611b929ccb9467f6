# A makefile's relative command hits in a second checkout, with no base folder.
#: with CC=gcc
#: with CC=clang
#: prints one 0 MARK_a; two 0 MARK_a; three 0 MARK_b
#: stats {"file_hits": 1}
for checkout in one:a two:a three:b; do
    put ${checkout%:*}/src/a.c '#include "a.h"'
    put ${checkout%:*}/include/a.h "char a[] = \"MARK_${checkout#*:}\";"
    (cd ${checkout%:*} && go ${checkout%:*} -Iinclude -MD -c src/a.c -o a.o)
done
