# Under `make -j`, one rule moves the module of a compile that still runs.
#: with CC=gfortran
#: with CC=gfortran KFARM_WATCH=ptrace
#: with CC=flang-new-19
#: prints big.mod
{ printf '%s\n' 'module big' 'integer :: x' 'end module'; busy; } >big.f90
mkdir include
cc -O2 -c big.f90 &
await mv big.mod include 2>/dev/null
wait
cc -O2 -c big.f90
ls -- *.mod
