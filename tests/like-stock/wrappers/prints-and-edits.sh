# What a wrapper prints or does to the object is kept.
#: with CC=clang
#: with CC=gcc
#: with CC="clang $BARE_GPU"
#: prints out; notice: retired; site_f; out; notice: retired; site_f
#: stats {"file_hits": 3}
put a.c 'int f(void) { return 1; }'
script say/clang 'echo "notice: retired" >&2; echo out' "exec $CC \"\$@\""
script post/clang "$CC \"\$@\" || exit" 'if [ -f a.o ]; then objcopy --prefix-symbols=site_ a.o; fi'
for round in 1 2; do
    $L say/clang -c a.c 2> errors; cat errors; rm a.o
    $L post/clang -c a.c; nm a.o | grep -o 'site_f$'
done
