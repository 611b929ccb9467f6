# A path that the kernel lacked on one machine may be there on another.
#: with CC=gcc
#: with CC=clang
#: prints first 0 MARK_none; device 0 MARK_found
put a.c '#if __has_include("/sys/fs/site/gpu")' 'char a[] = "MARK_found";' '#else' 'char a[] = "MARK_none";' '#endif'
go first -c a.c
put fs/site/gpu
cc() { unshare -rm sh -c 'mount --bind fs /sys/fs; exec "$@"' - $L $CC "$@"; }
go device -c a.c
