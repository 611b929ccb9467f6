# A site's specs file takes a folder from a variable.
#: with CC=gcc
#: with CC=gcc KFARM_WATCH=ptrace
#: with CC=gcc KFARM_WATCH=off
#: prints v1 0 MARK_ONE; v2 0 MARK_TWO; v1 0 MARK_ONE
#: stats {"file_hits": 1}
put v1/inc/v.h '#define V "MARK_ONE"'
put v2/inc/v.h '#define V "MARK_TWO"'
put a.c '#include <v.h>' 'const char *s = V;'
put site.specs '*cpp:' '+ -I%:getenv(CI_ROOT /inc)' ''
for v in v1 v2 v1; do CI_ROOT=$PWD/$v go $v -specs=site.specs -c a.c; done
