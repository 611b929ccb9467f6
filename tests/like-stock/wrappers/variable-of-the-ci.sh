# A wrapper runs every time, and the compiler behind it hits whatever else the environment holds.
#: with CC=gcc
#: with CC=clang
#: with CC="clang $BARE_GPU"
#: prints aaa 0 MARK_aaa; bbb 0 MARK_bbb; aaa 0 MARK_aaa; 3
#: stats {"file_hits": 1, "file_misses": 2, "uncached": {}}
put a.c 'const char *revision = REV;'
script stamp 'echo ran >> log' "exec $CC -DREV=\\\"MARK_\$CI_COMMIT_SHA\\\" \"\$@\""
CC=./stamp
for v in aaa bbb aaa; do HOME=/$RANDOM CI_COMMIT_SHA=$v go $v -c a.c; done
wc -l <log
