# g++ finds its C++20 modules through the file that a variable names.
#: with CC="g++ -std=c++20 -fmodules-ts"
#: prints one 0 MARK_one; two 0 MARK_two
for v in one two; do
    put $v.cpp 'export module m;' "export inline const char *v() { return \"MARK_$v\"; }"
    put $v.map "m $PWD/$v.gcm"
    CXX_MODULE_MAPPER=$v.map $CC -c $v.cpp
done
put a.cpp 'import m;' 'const char *f() { return v(); }'
for v in one two; do CXX_MODULE_MAPPER=$v.map go $v -c a.cpp; done
