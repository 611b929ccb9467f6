# Another build folder and another checkout both hit.
#: with CC=clang FLAGS='-O2'
#: with CC=clang FLAGS='-g'
#: with CC=clang FLAGS='-o $PWD/a.o'
#: with CC=clang FLAGS='-MF$PWD/a.d -MT $PWD/rule -o $PWD/a.o'
#: with CC=gcc FLAGS='-O2'
#: with CC=gcc FLAGS='-g'
#: with CC=gcc FLAGS='-o $PWD/a.o'
#: with CC=gcc FLAGS='-MF$PWD/a.d -MT $PWD/rule -o $PWD/a.o'
#: with CC="clang $BARE_GPU" FLAGS='-O2'
#: with CC="clang $BARE_GPU" FLAGS='-g'
#: with CC="clang $BARE_GPU" FLAGS='-o $PWD/a.o'
#: with CC="clang $BARE_GPU" FLAGS='-MF$PWD/a.d -MT $PWD/rule -o $PWD/a.o'
#: stats {"file_hits": 2}
in_folders one/debug one/other two/debug
