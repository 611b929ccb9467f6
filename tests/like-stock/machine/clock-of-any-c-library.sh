# A C library under a prefix has its own path for the time zone, and with `TZ=:` it opens none.
#: with CC=gcc
#: with CC=clang
#: prints prefix fresh; colon fresh
#: stats {"uncached": {"clock": 4}}
put a.c 'const char *v = __TIME__;'
twice() {
    cc -c a.c && mv a.o old.o && sleep 1.1 && cc -c a.c
    echo "$1 $(cmp -s a.o old.o && echo stale || echo fresh)"
}
mkdir lib
sed 's,/etc/localtime,/pre/localtime,g' "$(gcc -print-file-name=libc.so.6)" >lib/libc.so.6
LD_LIBRARY_PATH=$PWD/lib:$LD_LIBRARY_PATH twice prefix
TZ=: twice colon
