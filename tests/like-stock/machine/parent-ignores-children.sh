# A parent that ignores its children stops nothing.
#: with CC=clang
#: with CC=gcc
#: prints first 0 MARK_1; again 0 MARK_1
#: stats {"file_hits": 1}
cc() { env --ignore-signal=CHLD $L $CC "$@"; }
put a.c 'char a[] = "MARK_1";'
go first -c a.c; go again -c a.c
