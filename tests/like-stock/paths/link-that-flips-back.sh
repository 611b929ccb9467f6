# A link or a folder is swapped while the compiler reads through it, and is then put back.
#: with SWAP="ln -sfn B cur" BACK="ln -sfn A cur"
#: with SWAP="mv A C; mv B A" BACK="mv A B; mv C A"
#: prints MARK_A
put A/h.s '.ascii "MARK_A"'
put B/h.s '.ascii "MARK_B"'
ln -s A cur
put a.s '.include "cur/h.s"'
# Only the first run is disturbed, and the file of signals is none of the compiler's business.
put own.c '#include <signal.h>' '#include <stdlib.h>' '#include <unistd.h>' 'int main(void) {' \
    '  access("cur/h.s", R_OK); raise(SIGSTOP); system("as a.s -o a.o"); raise(SIGSTOP); }'
gcc -w own.c -o own
resume() {
    await sh -c "ps -o stat= -p \$(pgrep -xf '$PWD/own -c a.s') 2> /dev/null | grep -qi t"
    sleep 0.3
    eval "$1"
    pkill -CONT -xf "$PWD/own -c a.s"
    sleep 0.1
}
for actions in "$SWAP|$BACK" ':|:'; do
    rm -f a.o
    $L "$PWD/own" -c a.s &
    await sh -c "pgrep -xf '$PWD/own -c a.s' > /dev/null || [ -e a.o ]"
    [ -e a.o ] || { resume "${actions%|*}" && resume "${actions#*|}"; }
    wait
done
marks a.o
