# A compiler may be reinstalled, moved with its folder, or reached by another link. The depfile has its new place.
#: with CC=gcc
#: with CC=clang
#: shows /two/
#: stats {"file_hits": 3}
put a.c '#include <stddef.h>' 'char a[] = "MARK_a";' 'size_t n;'
mkdir -p one/bin links
if [ $CC = gcc ]; then
    own=lib/gcc/$(gcc -dumpmachine)/$(gcc -dumpversion)
    mkdir -p one/$own
    cp -r /usr/$own/{cc1,include} one/$own
else
    own=$(realpath --relative-to="$(dirname "$(realpath "$(which clang)")")/.." "$(clang -print-resource-dir)")
    own=lib/clang/${own##*/}
    mkdir -p one/$own
    cp -rL "$(clang -print-resource-dir)/include" one/$own
fi
cp -L "$(which $CC)" one/bin
name=$CC
try() {
    CC=$PWD/$1/$name go $1 -MD -c a.c
    rules a.d | grep -o '[^ ]*/stddef.h' | xargs realpath -s
}
try one/bin
cp -r one new && rm -r one && mv new one
try one/bin
mv one two
try two/bin
ln -s ../two/bin/$name links
try links
