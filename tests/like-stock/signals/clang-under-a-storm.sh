# Slurm sends SIGUSR1 to all of a job. Clang's handler for it does not ask for calls to be repeated.
#: with CC=clang
#: prints 0 MARK_first
mkdir -p {first,second}/{1..1000}
for n in $(seq 1000); do
    echo >"first/$n/a.h"
    echo "char m${n}[] = \"MARK_second\";" >"second/$n/a.h"
    echo "#include <$n/a.h>"
done >a.c
put first/1/a.h 'char m[] = "MARK_first";'
cc -Ifirst -Isecond -c a.c &
top=$!
below() { for child in $(cat /proc/"$1"/task/*/children 2>/dev/null); do echo "$child" && below "$child"; done; }
while [ -d /proc/$top ]; do
    for process in $(below $top); do
        caught=$(sed -n 's/^SigCgt:\t/0x/p' "/proc/$process/status" 2>/dev/null)
        ((${caught:-0} & 0x200)) && for n in {1..20000}; do kill -USR1 "$process" || break; done
    done
done
wait $top
echo "$? $(marks a.o)"
