# A compiler is stopped, and its launcher is not.
#: prints status 0
put a.c 'int a;'
script w 'echo $$ > pid; kill -STOP $$'
put steps 'mount -t tmpfs none /dev/shm; export KFARM_SLOTS=1' "$L ./w -c a.c &" 'until [ -s pid ]; do sleep 0.01; done' \
    "timeout 60 $L gcc -c a.c; echo status \$?" 'kill -CONT $(cat pid); wait'
unshare -rm bash steps
