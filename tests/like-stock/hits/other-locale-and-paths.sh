# A login's locale and search paths count only where they change something.
#: with CC=gcc
#: with CC=gfortran SOURCE=a.f90
#: with CC=$NVCC SOURCE=a.cu
#: with CC=clang
#: prints first 0 MARK_a; other 0 MARK_a
#: stats {"file_hits": 1}
put a.c 'char a[] = "MARK_a";'
cp a.c a.cu
put a.f90 'subroutine s; print *, "MARK_a ("; end'
mkdir -p site/lib/x86_64-linux-gnu site/bin
LANG=C.UTF-8 go first -c ${SOURCE:-a.c}
LANG=C LIBRARY_PATH=$PWD/site/lib LD_LIBRARY_PATH=$PWD/site/lib:$LD_LIBRARY_PATH PATH=$PWD/site/bin:$PATH go other -c ${SOURCE:-a.c}
