# A wrapper sets and reads the terminal, as a password prompt does.
#: with THEN="exec gcc -c a.c"
#: with THEN="cp a.c a.o"
#: prints got one; status 0; got two; status 0
put a.c 'int a;'
put w '#!/bin/sh' 'stty -echo < /dev/tty; read word < /dev/tty; stty echo < /dev/tty; echo got $word' "$THEN"
chmod +x w
for word in one two; do
    echo $word | command script -qec "timeout --foreground -k 2 60 $L ./w -c a.c; echo status \$?" /dev/null | tr -d '\r' | grep -E 'got|status'
done
