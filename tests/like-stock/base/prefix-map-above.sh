# A map of a folder above the base gives stock's paths.
#: with CC=clang FLAGS='-g -ffile-prefix-map=$SANDBOX=/above'
#: with CC=gcc FLAGS='-g -ffile-prefix-map=$SANDBOX=/above'
#: stats {"file_hits": 0}
SHOW='grep -ao "MARK[a-z./]*" a.o; llvm-dwarfdump a.o | grep -E "comp_dir|decl_file"'
in_folders one/build two/build
