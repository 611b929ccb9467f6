# The source gets no phony rule, though clang spells its path in another way.
#: with CC=clang
#: with CC=gcc
#: prints h.h:; h.h:
put 'a\b.c' '#include "h.h"'
put h.h 'int a;'
for n in 1 2; do cc -MMD -MP -c 'a\b.c' -o a.o && grep ':$' a.d; done
