# Each of these comments reaches a message or the object.
#: with CC=gcc
#: with CC=clang
#: with CC=clang FLAGS=-ffast-math
#: shows embedded 0 MARK_two; in c89 0 MARK_two
try() {
    for words in "$3" "$4"; do
        put a.h "${2//@/$words}"
        go "$1" $FLAGS "${@:5}" -c a.c 2>messages
        grep -a 'warning\|MARK' messages
    done
}
put a.c '#include "a.h"'
try quoted 'int f(void) { int unused; return 0; } // @' MARK_one MARK_two -Wall
try nested '/* @ */' words 'a /* b' -Wall
try hint $'int f(int x) { switch (x) { case 0: x++; /* @ */\ncase 1: x++; } return x; }' 'fall through' 'go on' -Wimplicit-fallthrough
try bidirectional '// @' words $'\xe2\x80\xae' -Wall
try documented $'/// @\nvoid f(int x);' words '\param y none' -Wdocumentation
try 'by a pragma' $'#pragma clang diagnostic warning "-Wdocumentation"\n/// @\nvoid f(int x);' words '\param y none'
put a.c '#include "a.h"' '__asm__(".data\n.inc" "bin \"a.h\"");'
try embedded '// @' MARK_one MARK_two
put a.c '#include "a.h"' '#define TEXT(word) #word' '#define QUOTED(word) TEXT(word)' 'char a[] = QUOTED(V);'
for words in MARK_one MARK_two; do
    put a.h "#define V //$words"
    cc $FLAGS -std=c89 -w -c a.c 2>/dev/null
done
echo "in c89 0 $(marks a.o | grep . || echo MARK_two)"
