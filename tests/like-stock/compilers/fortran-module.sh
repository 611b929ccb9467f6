# A module is an output and an input, and keeps its time.
#: with CC=gfortran
#: with CC=flang-new-19
#: prints first 0 0 MARK_1; clean 0 0 MARK_1; kept 1 0 MARK_1; interface 0 0 MARK_2; back 0 0 MARK_1
#: stats {"file_hits": 6}
module() { put m.f90 'module m' "character(*), parameter :: v = 'MARK_$1'" 'contains' 'subroutine s' "print *, $2" 'end' 'end'; }
put a.f90 'use m' 'print *, v' 'end'; mkdir mods
build() { cc -Jmods -c m.f90; go "$1 $(find mods -name m.mod -mtime +1 | wc -l)" -Imods -c a.f90; touch -d 2020-01-01 mods/m.mod; }
module 1 1; build first; rm mods/m.mod; build clean; build kept
module 2 1; build interface; module 1 1; build back
