# Once their memory is known, steps that do not fit side by side take turns.
#: with CC=gcc KFARM_MEMORY=500MiB KFARM_SLOTS=2
#: prints overlaps 0
# The assembler expands the whole repetition in memory, to about 300 MB, before it finds the end.
script tools/as 'mkdir $SANDBOX/work/running 2>/dev/null || echo overlap >>$SANDBOX/work/overlaps' \
    '/usr/bin/as "$@"; sleep 0.3; rmdir $SANDBOX/work/running 2>/dev/null; true'
for round in 1 2; do
    : >overlaps
    for name in a b; do
        put $name.s ".byte $round" '.rept 37500' '.end' ".ascii \"$(printf %4000s)\"" '.endr'
        cc -Btools -c $name.s &
        [ -n "$L" ] && [ $round = 2 ] || wait
    done
    wait
done
echo overlaps $(wc -l <overlaps)
