# Each file and remark that a flag asks for comes back. a.json holds times.
#: with CC=clang FLAGS='--coverage'
#: with CC=clang FLAGS='-fprofile-generate=profiles'
#: with CC=clang FLAGS='-fstack-usage'
#: with CC=clang FLAGS='-save-temps'
#: with CC=clang FLAGS='-g -gsplit-dwarf'
#: with CC=clang FLAGS='-S'
#: with CC=clang FLAGS='../b.c'
#: with CC=clang FLAGS='-Rpass=inline'
#: with CC=clang FLAGS='-ftime-trace'
#: with CC=clang FLAGS='-MJ entry.json'
#: with CC=clang FLAGS='-fsave-optimization-record'
#: with CC=clang FLAGS='--serialize-diagnostics a.dia'
#: with CC=gcc FLAGS='--coverage'
#: with CC=gcc FLAGS='-fprofile-generate=profiles'
#: with CC=gcc FLAGS='-fstack-usage'
#: with CC=gcc FLAGS='-save-temps'
#: with CC=gcc FLAGS='-g -gsplit-dwarf'
#: with CC=gcc FLAGS='-S'
#: with CC=gcc FLAGS='../b.c'
#: with CC=gcc FLAGS='-fopt-info'
#: with CC=gcc FLAGS='-fdump-tree-optimized'
#: with CC=gcc FLAGS='-Wp,-MD,deps'
#: stats {"file_hits": 1}
put a.c 'static int g(int x) { return x * 3; }' 'int f(int x) { int unused; return g(x); }'; put b.c 'int b;'
for round in 1 2; do
    mkdir out; cd out; cc -O2 -Wall -frandom-seed=1 $FLAGS -c ../a.c > stdout 2> stderr; echo $?
    for file in *; do case $file in a.json) echo $file;; *) cksum $file;; esac; done; cd ..; rm -r out
done
