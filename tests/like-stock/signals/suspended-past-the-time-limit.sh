# Time in which a launcher or its compiler is stopped does not count.
#: with CC=clang WHO=launcher
#: with CC=clang WHO=group
#: prints status 0
for i in $(seq 60); do echo "double f$i(double*a,int n){double s=0;for(int i=0;i<n;i++)s+=a[i]*$i/(a[i]+s);return s;}"; done >a.c
[ -z "$L" ] || {
    set -m
    KFARM_TIME_LIMIT=8s $L $CC -O2 -c "$PWD/a.c" &
    set +m
    await pgrep -f -- "-cc1.*$PWD/a.c" >/dev/null
    [ $WHO = group ] && target=-$! || target=$!
    kill -STOP -- "$target" && sleep 9 && kill -CONT -- "$target"
    wait $!
}
echo "status $?"
