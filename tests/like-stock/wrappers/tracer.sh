# A process has only one tracer, so kfarm makes way for that of a wrapper or of a compiler's own script.
#: with CC=./wrapper
#: with CC="gcc -Bown"
#: prints plain 0 MARK_a; traced 0 MARK_a; execve
put a.c 'char a[] = "MARK_a";'
script wrapper 'exec $TRACER gcc "$@"'
script own/as 'exec $TRACER as "$@"'
TRACER='' go plain -c a.c
TRACER='strace -f -o calls' go traced -DAGAIN -c a.c
grep -om1 execve calls
