# A map for macros gives stock's paths, and still shares.
#: with CC=clang FLAGS='-fmacro-prefix-map=$top/src/=solver/'
#: with CC=gcc FLAGS='-fmacro-prefix-map=$top/src/=solver/'
#: stats {"file_hits": 1}
SHOW='grep -ao "MARK[a-z./]*" a.o'
in_folders one/build two/build
