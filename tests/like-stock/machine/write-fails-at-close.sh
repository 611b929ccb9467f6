# A write that fails only at close fails the compile.
#: with CC=clang AT_CLOSE=1
#: prints failed
#: stats {"file_hits": 0}
put a.c 'char a[] = "MARK_1";'
preload_quota
cc -c a.c; cc -fno-crash-diagnostics -c a.c -o full/a.o || echo failed; find full -name a.o
