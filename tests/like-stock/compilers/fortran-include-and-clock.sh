# Fortran sees its includes and the clock.
#: with CC=gfortran
#: with CC=flang-new-19
#: prints 1 0 MARK_1; 1 0 MARK_1; 2 0 MARK_2
#: stats {"file_hits": 1, "uncached": {"clock": 3}}
put a.F90 "include 'v.inc'" 'end'; put when.F90 'print *, __TIME__' 'end'
for n in 1 1 2; do put v.inc "print *, 'MARK_$n'"; go $n -c a.F90; cc -c when.F90; done
