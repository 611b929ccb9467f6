# Two paths that stop being one file are seen.
#: with CC=clang
#: with CC=gcc
#: prints link 0 ; link 0 ; copy 1 ; copy 1
#: stats {"file_hits": 1}
put one/t.h '#pragma once' 'struct T { int n; };'; mkdir two
put a.c '#include "one/t.h"' '#include "two/t.h"' 'struct T t;'
ln -s ../one/t.h two/t.h; go link -std=c11 -c a.c; go link -std=c11 -c a.c
rm two/t.h; cp one/t.h two/t.h; touch -d 2020-01-01 two/t.h; go copy -std=c11 -c a.c
rm two/t.h; ln one/t.h two/t.h; cc -std=c11 -DB -c a.c; rm two/t.h
cp one/t.h two/t.h; touch -d 2020-01-01 two/t.h; go copy -std=c11 -DB -c a.c
