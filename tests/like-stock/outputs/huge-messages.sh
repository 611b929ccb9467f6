# Messages need not fit into memory, on a miss or on a hit.
#: with CC=gcc
#: prints 100000000 small; 100000000 small
#: stats {"file_hits": 1}
put a.c 'int x;'
script own/as 'head -c 100000000 /dev/zero >&2' 'exec as "$@"'
for round in 1 2; do
    /usr/bin/time -o peak -f %M $L $CC -Bown -c a.c 2>errors
    echo "$(wc -c <errors) $([ $(cat peak) -lt 65536 ] && echo small)"
done
