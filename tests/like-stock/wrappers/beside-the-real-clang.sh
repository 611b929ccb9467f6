# A script beside the real clang is still a wrapper.
#: with CC=clang
#: prints notice; notice
#: stats {"file_hits": 1}
put a.c 'int x;'; mkdir bin; cp -L $(command -v clang) bin/clang-real
script bin/clang 'echo notice' 'exec bin/clang-real "$@"'
for round in 1 2; do $L bin/clang -c a.c; done
