# A module is spelled as the command has its folder, both as a target and as a prerequisite.
#: with CC=gfortran
#: prints TOP/b/mod/m.mod; TOP/b/mod/m.mod; TOP/b/mod/m.mod; TOP/b/mod/m.mod
#: stats {"file_hits": 2}
export KFARM_BASE_DIR=$PWD
top=$PWD
put src/m.f90 'module m' 'end module'
put src/p.f90 'use m' 'end'
mkdir -p b/mod && cd b || exit
for name in m p m p; do
    cc -cpp -MD -J"$top/b/mod" -c "$top/src/$name.f90"
    tr ' ' '\n' <$name.d | grep m.mod | sed "s|$top|TOP|"
done
