# The compiler goes by its priority, which kfarm cannot see. The user gets the fresh object, and both are kept.
#: with KFARM_STRICT=0 SAID=warning STATUS=0
#: with KFARM_STRICT=1 SAID=error STATUS=1
#: prints MARK_5; MARK_0,MARK_5; MARK_5
#: stats {"checked_hits": 1, "wrong_hits": 1}
put a.c 'int a;'
script own 'cat "$2" > a.o; echo MARK_$(($(nice) - BASE)) >> a.o'
export BASE=$(nice)
build() { nice -n "$1" env -u _ $L ./own -c a.c; }
build 0
KFARM_CHECK=1 build 5 2>said
status=$?
marks a.o
if [ -z "$L" ]; then
    echo MARK_0,MARK_5
elif [ $status = "$STATUS" ] && grep -q "^kfarm: $SAID: .* a.o.*: ./own -c a.c$" said; then
    marks "$(grep -o '/.*wrong-hits.*' said)"/0-{cached,fresh}-a.o
fi
rm a.o && build 5 && marks a.o
