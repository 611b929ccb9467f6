# Without a watch, GCC writes its outputs elsewhere, and they must still name the user's object.
#: with CC=gcc KFARM_WATCH=off
#: prints out/a b.o: a.c; out/a b.o: a.c; a.o: a.c; a.o: a.c; rule: a.c; rule: a.c
#: stats {"file_hits": 3}
put a.c 'int a;'
mkdir out
for n in 1 2; do cc -MMD -c a.c -o 'out/a b.o' && tr -d '\\' <'out/a b.d'; done
for n in 1 2; do cc -MMD -c a.c && cat a.d; done
for n in 1 2; do cc -MMD -MT rule -MF deps -c a.c -oa.o && cat deps; done
