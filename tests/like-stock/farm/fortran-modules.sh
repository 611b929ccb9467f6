# Modules come back from an agent and go to the next, and one that has not changed keeps its time.
#: with FARM=gfortran CC=gfortran
#: with FARM=flang-new-19 CC=flang-new-19
#: prints first 0 0 MARK_1; body 1 0 MARK_1; interface 0 0 MARK_2
#: stats {"stayed_here": {}, "plain_compiles": 7}
module() { put m.f90 'module m' "character(*), parameter :: v = 'MARK_$1'" 'contains' 'subroutine s' "print *, $2" 'end' 'end'; }
put n.f90 'module n' 'use m' 'end'; put a.f90 'use n' "include 'show.inc'" 'end'; put show.inc 'print *, v'; mkdir mods
build() {
    cc -Jmods -c m.f90; cc -Jmods -c n.f90
    go "$1 $(find mods -name m.mod -mtime +1 | wc -l)" -Imods -c a.f90; touch -d 2020-01-01 mods/m.mod
}
module 1 1; build first; module 1 2; build body; module 2 2; build interface
