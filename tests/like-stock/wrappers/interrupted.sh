# dash handles SIGCHLD without SA_RESTART, so a child's end could fail one of its calls.
#: prints 60 0 MARK_site
put a.c '#ifdef SITE' 'const char *v = "MARK_site";' '#else' 'const char *v = "MARK_none";' '#endif'
put site.cfg ''
script sitecc 'flags=-DSITE; true &' 'for n in 1 2 3 4 5 6 7 8 9 10; do [ -f site.cfg ] || flags=; done' 'exec gcc $flags "$@"'
for n in $(seq 60); do $L ./sitecc -DN=$n -c a.c; echo "$? $(marks a.o)"; done | uniq -c | xargs
