# A file that is edited or swapped during the compile is not remembered. The assembler waits for that.
#: with CC=gcc CHANGE='cp new/v.h inc'
#: with CC=gcc CHANGE='mv inc old; mv new inc'
#: with CC=gcc CHANGE='rm inc/v.h'
#: prints first 0 MARK_1
#: stats {"file_hits": 0, "uncached": {"input-changed": 1}}
put a.c '#include <v.h>' 'char a[] = V;'; put inc/v.h '#define V "MARK_1"'; put new/v.h '#define V "MARK_2"'
script slow/as 'touch "$TMPDIR/done"; while [ -e "$TMPDIR/done" ]; do sleep 0.01; done' 'exec as "$@"'
go first -Bslow -Iinc -Inew -c a.c &
until signal=$(find "$TMPDIR" -name done | grep .); do sleep 0.01; done
eval "$CHANGE"; rm "$signal"; wait
