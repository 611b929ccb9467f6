# A response file that is standard input reaches the compiler.
#: with CC=clang
#: with CC="clang $BARE_GPU"
#: prints 1 0 MARK_1; 2 0 MARK_2
#: stats {"file_hits": 0}
put a.c '#ifdef V' 'char a[] = V;' '#endif'
for n in 1 2; do put f.rsp "'-DV=\"MARK_$n\"'"; go $n @/dev/stdin -c a.c <f.rsp; done
