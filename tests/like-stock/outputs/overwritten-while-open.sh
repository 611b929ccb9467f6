# Another job writes into a file that the compiler still has open.
#: prints 0
#: stats {"uncached": {"output-changed": 1}}
busy >a.f90
$L gfortran -O2 -S a.f90 &
await test -s a.s
echo MARK_other | dd of=a.s conv=notrunc 2>/dev/null
wait
$L gfortran -O2 -S a.f90
grep -c MARK_other a.s
