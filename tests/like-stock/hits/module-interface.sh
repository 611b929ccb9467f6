# A C++20 module and its user are cached, and follow an edit.
#: with CC=clang++ FLAGS=-fmodule-output=m.pcm
#: with CC=clang++ FLAGS=--precompile
#: with CC=g++ FLAGS=-fmodules-ts
#: prints one 0 MARK_one; one 0 MARK_one; two 0 MARK_two
#: stats {"file_hits": 2}
put a.cpp 'import m;' 'const char *f() { return mark(); }'
for word in one one two; do
    rm -rf m.pcm gcm.cache
    put m.cppm 'export module m;' "export inline const char *mark() { return \"MARK_$word\"; }"
    case $FLAGS in
    --precompile) cc -std=c++20 $FLAGS m.cppm -o m.pcm ;;
    -fmodules-ts) cc -std=c++20 $FLAGS -x c++ -c m.cppm ;;
    *) cc -std=c++20 $FLAGS -c m.cppm ;;
    esac
    [ $CC = g++ ] && user=$FLAGS || user=-fmodule-file=m=m.pcm
    go $word -std=c++20 $user -c a.cpp
done
