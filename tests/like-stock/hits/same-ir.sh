# An unused function or another choice of warnings changes no IR, so clang's backend does not run again. A file that assembly embeds still counts.
#: with CC=clang++
#: shows 0 MARK_one; unused 0 MARK_one; warned 0 MARK_one; data 0 MARK_two
#: stats {"file_hits": 0, "host_hits": 2, "plain_misses": 4}
put a.h 'inline int g(int x) { return x * x; }'
put a.cpp '#include "a.h"' 'int f(int x) { return g(x); }' '__asm__(".data\n.incbin \"data\"");'
put data MARK_one
go first -O2 -c a.cpp
echo 'inline int unused() { return 1; }' >>a.h
go unused -O2 -c a.cpp
go warned -O2 -Wextra -Wno-unused-variable -c a.cpp
put data MARK_two
go data -O2 -c a.cpp
cksum a.o
