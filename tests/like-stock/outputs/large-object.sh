# An object need not fit into memory, on a miss or on a hit.
#: no farm, since what clang makes there passes through memory
#: with CC=clang
#: with CC=gcc
#: prints 0 small; 0 small; 1
#: stats {"file_hits": 1}
put a.c 'char big[100 << 20] = {1};'
for round in 1 2; do
    rm -f a.o; $L $CC -c a.c & peak=$(peak_of $!); wait $!
    echo "$? $([ -z "$L" ] || [ $peak -lt 65536 ] && echo small)"; md5sum <a.o >>sums
done
uniq sums | wc -l
