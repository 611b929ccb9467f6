# Compilers are watched in a container that has no capabilities.
#: with CC=gcc KFARM_WATCH=notify
#: with CC=gcc KFARM_WATCH=ptrace
#: prints first 0 MARK_1; again 0 MARK_1
#: stats {"file_hits": 1}
cc() { unshare -Urpf --mount-proc setpriv --bounding-set=-all --inh-caps=-all $L $CC "$@"; }
put a.c 'char a[] = "MARK_1";'
go first -c a.c; go again -c a.c
