# Under SOURCE_DATE_EPOCH the date is an input like any other.
#: with CC=gcc
#: with CC=clang
#: prints 0 0 MARK_1970; 0 0 MARK_1970; 1000000000 0 MARK_2001
#: stats {"file_hits": 1}
put a.c "const char a[] = {'M', 'A', 'R', 'K', '_', __DATE__[7], __DATE__[8], __DATE__[9], __DATE__[10], 0};"
for epoch in 0 0 1000000000; do SOURCE_DATE_EPOCH=$epoch go $epoch -c a.c; done
