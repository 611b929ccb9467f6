# Where nothing can watch, GCC's text is the proof.
#: with CC=gcc KFARM_WATCH=off
#: shows data 0 MARK_2; header 0 MARK_old; header 0
#: stats {"file_hits": 1, "uncached": {"cannot-watch": 3}}
put a.c '#include "v.h"' 'char a[] = "MARK_1";'; put v.h 'int v;'
again() { rm -f a.d; cc -g -MD -c a.c -o a.o; md5sum a.o; rules a.d; }
again; again; put v.h 'int    v;'; again
put b.c 'asm(".inc" "bin \"data\"");'
for n in 1 2; do put data MARK_$n; go data -c b.c -o a.o; done
put h.h 'char h[] = "MARK_old";'; $CC h.h; put h.h; put c.c '#include "h.h"'
go header -c c.c -o a.o; rm h.h.gch; go header -c c.c -o a.o
