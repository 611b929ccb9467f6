# The compiler behind an MPI wrapper is cached.
#: with CC=clang
#: with CC=gcc
#: prints  4 MARK_1
#: stats {"file_hits": 4}
put a.c '#include <mpi.h>' 'char a[] = V;'; put b.f90 'use mpi' 'end'
for mpi in openmpi mpich; do for round in 1 2; do
    OMPI_CC=$CC MPICH_CC=$CC $L mpicc.$mpi '-DV="MARK_1"' -c a.c && $L mpif90.$mpi -c b.f90 && marks a.o
done; done | uniq -c | tr -s ' '
