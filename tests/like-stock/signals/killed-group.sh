# A CI runner cancels a job with SIGKILL to its process group.
#: with CC=g++ LIMIT=-fconstexpr-ops-limit=10000000000
#: with CC=g++ LIMIT=-fconstexpr-ops-limit=10000000000 KFARM_WATCH=off
#: with CC=clang++ LIMIT=-fconstexpr-steps=2000000000
#: prints left:
put a.cpp 'constexpr long f() { long s = 0; for (long i = 0; i < 9000; i++) for (long j = 0; j < 9000; j++) s += i ^ j; return s; }' 'constexpr long v = f();'
set -m
$L $CC $LIMIT -c "$PWD/a.cpp" &
set +m
sleep 2
kill -KILL -- -$!
sleep 1
echo "left:$(pgrep -f "$PWD/a.cpp")"
pkill -KILL -f "$PWD/a.cpp"
