# Ninja compiles again when a generated header changes.
#: with CC=clang
#: with CC=gcc
#: prints 3; 4; 3; 5
#: stats {"file_hits": 1}
export KFARM_BASE_DIR=$PWD
put CMakeLists.txt 'cmake_minimum_required(VERSION 3.20)' 'project(p C)' 'set(top ${CMAKE_SOURCE_DIR})' \
    'add_custom_command(OUTPUT ${top}/v.h COMMAND cp ${top}/v.in ${top}/v.h DEPENDS v.in)' 'add_executable(app m.c v.h)'
put m.c '#include "v.h"' 'int main(void) { return V; }'; put v.in
cmake -G Ninja -B b -DCMAKE_C_COMPILER_LAUNCHER=$L -DCMAKE_C_COMPILER_WORKS=1 >&2
for value in 3 4 3 5; do sleep 0.02; put v.in "#define V $value"; ninja -j1 -C b >&2; b/app; echo $?; done
