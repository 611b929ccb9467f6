# A warning's quotes follow the locale, and GCC finds specs through LIBRARY_PATH.
#: shows ‘u’; 'u'; none 0 MARK_V; empty 0 MARK_V; deep 0 MARK_deep; plain 0 MARK_plain; as 0 MARK_as
put w.c 'void f(void) { int u; }'
for locale in C.UTF-8 C; do LANG=$locale cc -Wall -c w.c 2>&1 | grep -o 'variable [^ ]*' | head -1 | cut -c10-; done
put a.c '#define TEXT(word) #word' '#define QUOTED(word) TEXT(word)' 'char a[] = "MARK_" QUOTED(V);'
deep=$PWD/lib/$(gcc -dumpmachine)/$(gcc -dumpversion)
mkdir -p $deep bin
go none -c a.c
export LIBRARY_PATH=$PWD/lib PATH=$PWD/bin:$PATH
sleep 0.1
go empty -c a.c
specs() { gcc -dumpspecs | sed "/^\*cpp:/{n;s/$/ -DV=$1/}"; }
specs deep >specs && mv specs $deep
go deep -c a.c
rm $deep/specs
specs plain >specs && mv specs lib
go plain -c a.c
rm lib/specs
script bin/as 'for last; do :; done; sed -i s/MARK_V/MARK_as/ $last; exec /usr/bin/as "$@"'
go as -c a.c
