# Each source of such a command is cached by itself, and the program has stock's bytes.
#: with CC=gfortran
#: with CC=mpif90
#: shows 7; 7; 8
#: stats {"file_hits": 3}
put c.c 'int four_(void) { return 4; }'
gcc -c c.c
put p.f90 "use m; integer four; print '(i0)', f() + four(); end"
for n in 3 3 4; do
    put m.f90 "module m; contains; integer function f(); f = $n; end function; end module"
    rm -f p m.mod
    cc -O2 -g m.f90 c.o p.f90 -L . -lm -o p && ./p
    sums="$sums $(cksum <p)"
done
echo $sums
ls
put m.f90 'wrong'
cc m.f90 c.o p.f90 -o q 2>&1 | grep -c Error
ls
