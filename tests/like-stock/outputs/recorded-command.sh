# A recorded command is the user's.
#: with CC=clang
#: with CC=gcc
#: stats {"file_hits": 2}
put a.c 'int x;'; export KFARM_BASE_DIR=$PWD
for flags in '-g -grecord-gcc-switches' -frecord-gcc-switches; do for round in 1 2; do
    cc $flags -c $PWD/a.c; cksum a.o
done; done
