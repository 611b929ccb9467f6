# Every file but the source gets a phony rule.
#: with CC=clang
#: prints a.o: skip.txt a.c h.h;skip.txt:;h.h:
#: stats {"file_hits": 1}
put h.h; put a.c '#include "h.h"'; put skip.txt fun:other
for round in 1 2; do cc -fsanitize=undefined -fsanitize-ignorelist=skip.txt -MMD -MP -c ./a.c; rules a.d; done | uniq
