# A map of the base folder gives stock's paths, and still shares.
#: with CC=clang FLAGS='-g -ffile-prefix-map=$top=.'
#: with CC=clang FLAGS='-g -ffile-prefix-map=$top=/usr/src/app'
#: with CC=gcc FLAGS='-g -ffile-prefix-map=$top=.'
#: with CC=gcc FLAGS='-g -ffile-prefix-map=$top=/usr/src/app'
#: stats {"file_hits": 1}
SHOW='grep -ao "MARK[a-z./]*" a.o; llvm-dwarfdump a.o | grep -E "comp_dir|decl_file"'
in_folders one/build two/build
