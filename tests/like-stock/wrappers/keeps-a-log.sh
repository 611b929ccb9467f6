# A wrapper that keeps a log runs every time.
#: with CC=gcc
#: prints 3
#: stats {"file_hits": 2}
put a.c 'int x;'; script cc "echo ran >> log; exec $CC \"\$@\""
for round in 1 2 3; do $L ./cc -c a.c; done; wc -l < log
