# nvcc hands its steps to a shell, which expands what the user's did not.
#: with CC=$NVCC
#: prints a 0 MARK_a; b 0 MARK_b
put a.cu '#define TEXT(word) #word' '#define QUOTED(word) TEXT(word)' 'char a[] = "MARK_" QUOTED(V);'
for v in a b; do SITE=$v go $v -Xcompiler '-DV=$SITE' -c a.cu; done
