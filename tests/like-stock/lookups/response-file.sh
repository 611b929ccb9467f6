# A response file may quote a name with a blank, hold another such file, and come from any editor.
#: with CC=clang
#: with CC=gcc
#: with CC="clang $BARE_GPU"
#: prints 1 0 MARK_1; 1 0 MARK_1; 2 0 MARK_2
#: stats {"file_hits": 1, "uncached": {}}
put 'my dir/a b.c' 'char a[] = V;'
printf '%s\r\n' '-c "my dir/a b.c"' '@more.rsp -o a.o' >f.rsp
for n in 1 1 2; do put more.rsp "'-DV=\"MARK_$n\"'"; go $n @f.rsp; done
