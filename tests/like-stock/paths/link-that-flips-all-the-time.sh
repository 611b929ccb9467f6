# A link and a header come and go while many compiles run. Each is then right once all is quiet.
#: with CC=gcc
#: with CC=gcc KFARM_WATCH=ptrace
#: with CC=clang
#: prints 25 MARK_A
put A/h.h 'char m[] = "MARK_A";'
put B/h.h 'char m[] = "MARK_B";'
put a.c '#include <h.h>'
mkdir first
put flip.c '#include <stdio.h>' '#include <unistd.h>' 'int main(void) { for (int n = 0;; n++) {' \
    '  symlink(n % 2 ? "A" : "B", "new"); rename("new", "cur");' \
    '  if (n % 4 < 2) link("B/h.h", "first/h.h"); else unlink("first/h.h"); usleep(20); } }'
gcc -w flip.c -o flip
./flip &
flipper=$!
[ -z "$L" ] || for n in $(seq 25); do cc -DN=$n -Ifirst -Icur -c a.c; done
kill $flipper
wait
rm -f first/h.h && ln -sfn A cur
for n in $(seq 25); do cc -DN=$n -Ifirst -Icur -c a.c && marks a.o; done | uniq -c | xargs
