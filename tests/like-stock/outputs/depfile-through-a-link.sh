# A depfile is written through a link.
#: with CC=clang
#: with CC=gcc
#: prints symbolic link a.o: a.c; symbolic link a.o: a.c
#: stats {"file_hits": 1}
put a.c 'int x;'; ln -s real a.d
for round in 1 2; do put real old; cc -MMD -c a.c; echo "$(stat -c %F a.d) $(rules real)"; done
