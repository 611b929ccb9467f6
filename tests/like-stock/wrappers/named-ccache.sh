# Meson finds a link named ccache, and Spack's wrapper puts SPACK_CCACHE_BINARY in front of its compiler.
#: prints meson 0 MARK_a; meson 0 MARK_a; spack 0 MARK_a; spack 0 MARK_a
#: stats {"step_hits": {"source": 2}}
mkdir bin
ln -s "${L:-/usr/bin/env}" bin/ccache
export PATH=$PWD/bin:$PATH SPACK_CCACHE_BINARY=$PWD/bin/ccache
put a.c 'char a[] = "MARK_a";'
put meson.build "project('p', 'c')" "static_library('a', 'a.c')"
env -u CC KFARM_DIR=$PWD/of-the-checks meson setup build >/dev/null
for _ in 1 2; do
    ninja -C build -t clean >/dev/null && ninja -C build >/dev/null
    echo "meson $? $(marks build/*.p/*.o)"
done
script spack-cc 'exec "$SPACK_CCACHE_BINARY" /usr/bin/gcc -march=x86-64 "$@"'
for _ in 1 2; do L='' CC=./spack-cc go spack -c a.c; done
