# The clock stops caching however it is spelled, but not in a dead branch.
#: with CC=clang
#: with CC=gcc
#: with CC=gcc TZ=UTC0
#: with CC=clang TZ=:/etc/passwd
#: with CC=clang TZ=
#: prints pasted 1; spliced 1; stamp 1; dead 0
#: stats {"file_hits": 1, "uncached": {"clock": 6}}
put system/when.h '#define JOIN(a, b) a ## b' 'char when[] = JOIN(__TI, ME__);'; put pasted.c '#include <when.h>'
put spliced.c 'char when[] = __TI\' 'ME__;'; put stamp.c 'char when[] = __TIMESTAMP__;'
put dead.c '#if 0' 'char when[] = __DATE__;' '#endif' '// __TIME__' 'int x;'
all() { for name in pasted spliced stamp dead; do cc -w -isystem system -c $name.c -o $name.o; cp $name.o $name.$1; done; }
all first; sleep 1.1; touch stamp.c; all second
for name in pasted spliced stamp dead; do cmp -s $name.first $name.second; echo $name $?; done
