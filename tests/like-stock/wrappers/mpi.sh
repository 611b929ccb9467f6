# MPI's wrappers hit for any user on any node.
#: with CC=gcc MPI=openmpi
#: with CC=clang MPI=openmpi
#: with CC=gcc MPI=mpich
#: with CC=clang MPI=mpich
#: prints MARK_1; MARK_1
#: stats {"file_hits": 2, "file_misses": 2}
put a.c '#include <mpi.h>' 'char a[] = V;'
put b.f90 'use mpi' 'end'
export OMPI_CC=$CC MPICH_CC=$CC
for n in 1 2; do
    export HOME=/home/$n HOSTNAME=node$n OMP_NUM_THREADS=$n
    $L mpicc.$MPI '-DV="MARK_1"' -c a.c && $L mpif90.$MPI -c b.f90 && marks a.o
done
