# GCC takes two imported files for one if they have equal contents and equal times.
#: with CC="gcc -w"
#: prints same 0; other 1
put one/t.h 'struct T { int n; };'
cp -a one two
put a.c '#import "one/t.h"' '#import "two/t.h"'
cc -c a.c
echo "same $?"
touch -d 2020-01-01 two/t.h
cc -c a.c
echo "other $?"
