# A file that the assembler includes is seen.
#: with CC=clang
#: with CC=gcc
#: prints c 0 MARK_1; assembly 0 MARK_1; c 0 MARK_1; assembly 0 MARK_1; c 0 MARK_2; assembly 0 MARK_2
#: stats {"file_hits": 2}
put a.c '#define DIRECTIVE(name, operand) "." #name " " operand "\n"' '__asm__(".data\n" DIRECTIVE(incbin, "\"blob\"") ".text");'
put b.S '.data' '.incbin "blob"'
for n in 1 1 2; do put blob MARK_$n; go c -c a.c; go assembly -c b.S -o a.o; done
