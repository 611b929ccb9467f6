# Two paths that stop being one folder are seen.
#: with CC=clang
#: with CC=gcc
#: prints link 0 ; link 0 ; copy 0 MARK_next
#: stats {"file_hits": 1}
put one/n.h '#if __has_include_next(<n.h>)' 'char a[] = "MARK_next";' '#endif'; put a.c '#include <n.h>'
ln -s one two; go link -Ione -Itwo -c a.c; go link -Ione -Itwo -c a.c
rm two; cp -r one two; go copy -Ione -Itwo -c a.c
