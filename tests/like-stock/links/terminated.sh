# SIGTERM while the host's linker writes leaves no program.
#: with FLAGS="$BARE_GPU"
#: with FLAGS="$BARE_GPU -v"
#: prints absent
put m.c 'int main(void) {' '#pragma omp target' ';' '}'
script ld 'echo unfinished > app; exec sleep 100'
clang $BARE_GPU -c m.c
[ -z "$L" ] || {
    $L clang $FLAGS --ld-path="$PWD/ld" m.o -o app &
    await test -s app
    kill -TERM $! && wait
}
[ -e app ] || echo absent
