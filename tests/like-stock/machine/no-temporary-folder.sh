# A full or missing temporary folder fails no compile that needs none.
#: with CC=clang AT_CLOSE=0
#: with CC=clang AT_CLOSE=1
#: prints full 0 MARK_1; missing 0 MARK_1
#: stats {"file_hits": 0}
put a.c 'char a[] = "MARK_1";'
preload_quota
TMPDIR=$PWD/full go full -c a.c; TMPDIR=$PWD/none KFARM_STRICT=0 go missing -c a.c
