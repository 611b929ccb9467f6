# Messages have colour on a terminal, and none in a pipe.
#: with CC=gcc
#: prints 4; 0; 4; 0
#: stats {"file_hits": 2}
put a.c 'int f(void) { int unused; return 0; }'; export TERM=xterm
for round in 1 2; do
    command script -qc "$L $CC -Wall -c a.c" /dev/null | grep -c $'\e'; cc -Wall -c a.c 2>&1 | grep -c $'\e'
done
