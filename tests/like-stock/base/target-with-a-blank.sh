# A depfile's target that names the base folder is this copy's, however make spells it.
#: with CC=clang
#: with CC=gcc
#: stats {"file_hits": 2}
for top in "$PWD/o ne" "$PWD/t wo" "$PWD/t wo"; do
    put "$top/a.c" 'int x;'
    (cd "$top" && KFARM_BASE_DIR=$top cc -MD -MQ "$top/rule" -c a.c && rules a.d)
done
