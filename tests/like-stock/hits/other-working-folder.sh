# The same absolute command hits from another folder, as in each `pip install`.
#: with CC=g++
#: with CC=gfortran SOURCE=a.F90
#: with CC=$NVCC SOURCE=a.cu
#: with CC=clang
#: with CC=clang FLAGS="$BARE_GPU"
#: prints one 0 MARK_a; two 0 MARK_a
#: stats {"file_hits": 1}
put src/a.c 'char a[] = "MARK_a";' 'void f(int x) {' '#pragma omp target map(x)' 'x++;' '}'
cp src/a.c src/a.cu
put src/a.F90 'subroutine s; print *, "MARK_a ("; end'
top=$PWD
for folder in one two; do
    mkdir $folder
    (cd $folder && go $folder $FLAGS -w -MD -c $top/src/${SOURCE:-a.c})
    rm -r $folder
done
