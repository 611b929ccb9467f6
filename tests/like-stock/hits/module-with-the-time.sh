# GCC notes the time in every module, which must not hide a use of __TIME__.
#: with CC=g++
#: prints 0; 0
#: stats {"file_hits": 0}
put m.cppm 'export module m;' 'export inline const char *when() { return __TIME__; }'
for _ in 1 2; do
    cc -std=c++20 -fmodules-ts -x c++ -c m.cppm
    echo $?
done
