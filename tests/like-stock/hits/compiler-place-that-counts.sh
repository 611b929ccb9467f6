# The object names a header of the compiler's own, or the source names the old place.
#: with CC=clang
#: shows two 0 MARK_two; two 0 MARK_changed
own=lib/clang/$(basename "$(clang -print-resource-dir)")/include
for place in one two; do
    put $place/$own/here.h 'const char here[] = __FILE__;'
    put $place/$own/mark.h 'char a[] = "MARK_old";'
    mkdir $place/bin && cp -L "$(which clang)" $place/bin
done
put a.c '#include <here.h>'
put b.c "#include \"$PWD/one/$own/mark.h\""
for place in one two; do
    CC=$PWD/$place/bin/clang
    cc -c a.c && echo "$place 0 MARK_$(grep -ao 'work/...' a.o | cut -c6-)"
    go $place -c b.c -o a.o
    put one/$own/mark.h 'char a[] = "MARK_changed";'
done | grep two
