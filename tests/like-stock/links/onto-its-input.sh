# lld allows a partial link onto one of its own inputs.
#: with CC="clang $BARE_GPU -foffload-lto -O1"
#: with CC="clang $BARE_GPU -O1"
#: prints 0 2
for n in a b; do
    put $n.c "int $n(int x) {" '#pragma omp target map(x)' 'x++;' 'return x; }'
    cc -c $n.c
done
cc -fuse-ld=lld -r a.o b.o -L"$LIBRARY_PATH" -lomptarget.devicertl -o a.o
echo "$? $(nm a.o | grep -c ' T [ab]$')"
