# Builds that want one path in every checkout go through /proc.
#: with CC=gcc
#: with CC=clang
#: prints cwd 0 MARK_one; root 0 MARK_one; fd 0 MARK_one; cwd 0 MARK_two; root 0 MARK_two; fd 0 MARK_two
put a.c '#include <v.h>'
for v in one two; do
    put inc/v.h "const char *v = \"MARK_$v\";"
    go cwd -I/proc/self/cwd/inc -c a.c
    go root -I"/proc/self/root$PWD/inc" -c a.c
    go fd -I/dev/fd/7 -c a.c 7<inc
done
