# A program that changes its user gets its rights, as Apptainer's may need to.
#: prints 0; 0
put a.c 'int a;'
cp /usr/bin/id . && chmod u+s id && chmod a+rwx . .. && cp "${L:-/usr/bin/env}" launcher
script w './id -u' 'exec gcc "$@"'
for n in 1 2; do KFARM_DIR=$PWD/cache TMPDIR=$PWD setpriv --reuid=65534 ./launcher ./w -c a.c; done
