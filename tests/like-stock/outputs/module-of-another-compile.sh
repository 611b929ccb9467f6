# One source is compiled at two precisions in one folder, and the compiles overlap once.
#: with CC=gfortran
#: with CC=flang-new-19
#: prints 4
{ printf '%s\n' 'module kinds' 'integer, parameter :: wp = WP' 'end module' '#if WP == 4'; busy; echo '#endif'; } >k.F90
cc -O2 -DWP=4 -c k.F90 -o s.o &
await test -e kinds.mod
$CC -DWP=8 -c k.F90 -o d.o
wait
rm -- *.o *.mod
cc -O2 -DWP=4 -c k.F90 -o s.o
put p.f90 'use kinds' 'print "(i0)", wp' 'end'
$CC p.f90 -o p && ./p
