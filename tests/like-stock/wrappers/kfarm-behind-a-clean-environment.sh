# The wrapper's gcc is kfarm's link, and the one slot is taken.
#: with KFARM_WATCH=auto
#: with KFARM_WATCH=off
#: prints status 0; status 0
put a.c 'int a;'
mkdir links && { [ -z "$L" ] || ln -s "$L" links/gcc; }
put kfarm.toml 'slots = 1' "dir = \"$KFARM_DIR\""
script w "exec env -i PATH=$PWD/links:/usr/bin gcc \"\$@\""
script bin/as "exec env -i PATH=$PWD/links:/usr/bin gcc -c a.c"
timeout 60 $L ./w -c a.c
echo "status $?"
put b.s ''
timeout 60 $L gcc -Bbin -c b.s
echo "status $?"
