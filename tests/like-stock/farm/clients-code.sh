# A command that runs code of the client's stays on the client, and the statistics say why.
#: with FARM=gcc CC=gcc
#: prints plugin 0 MARK_plain; specs 0 MARK_specs; folder 0 MARK_plain; preloaded 0 MARK_plain; header 0 MARK_header
#: prints as; plugin; preloaded
#: stats {"stayed_here": {"client-code": 5}, "plain_compiles": 0}
put a.c '#ifndef V' '#define V "MARK_plain"' '#endif' 'char v[] = V;'
for name in plugin preloaded; do
    put $name.c '#include <stdlib.h>' '#include <fcntl.h>' 'int plugin_is_GPL_compatible; int plugin_init(void) { return 0; }' \
        "__attribute__((constructor)) static void note(void) { open(\"$PWD/ran/$name\", O_CREAT | O_WRONLY, 0600); }"
    gcc -shared -fPIC $name.c -o $name.so
done
mkdir ran
put my.specs '*cpp:' '+ -DV=\"MARK_specs\"'
script tools/as "touch $PWD/ran/as" 'exec /usr/bin/as "$@"'
put h.h '#define V "MARK_header"'; gcc -x c-header h.h; rm h.h
go plugin -fplugin=./plugin.so -c a.c
go specs -specs=my.specs -c a.c
go folder -Btools -c a.c
LD_PRELOAD=$PWD/preloaded.so go preloaded -c a.c
go header -include h.h -c a.c
ls ran
