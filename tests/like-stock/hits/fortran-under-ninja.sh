# CMake preprocesses Fortran without a launcher, and leaves absolute paths in the text.
#: with FLAGS=-O2
#: with FLAGS=-g
#: prints 3; 3; 4
#: stats {"file_hits": 3}
for checkout in one two three; do
    put $checkout/CMakeLists.txt 'cmake_minimum_required(VERSION 3.20)' 'project(p Fortran)' 'add_executable(p m.F90 p.f90)'
    put $checkout/m.F90 'module m; contains; integer function f(); integer, allocatable :: a(:); allocate(a(1))' "include 'n.inc'" 'end function; end module'
    put $checkout/n.inc "f = $([ $checkout = three ] && echo 4 || echo 3)"
    put $checkout/p.f90 "use m; print '(i0)', f(); end"
    export KFARM_BASE_DIR=$PWD/$checkout
    cmake -G Ninja -S $checkout -B $checkout/build -DCMAKE_Fortran_FLAGS=$FLAGS -DCMAKE_Fortran_COMPILER_LAUNCHER=$L >/dev/null
    ninja -C $checkout/build >/dev/null && $checkout/build/p
done
! grep -a 'work/one' two/build/p
