# CMake scans each C++20 source with clang-scan-deps, which reads the precompiled header without a launcher.
#: prints build 0
put CMakeLists.txt 'cmake_minimum_required(VERSION 3.28)' 'project(p CXX)' 'set(CMAKE_CXX_STANDARD 20)' 'add_library(a OBJECT a.cpp)' \
    "target_compile_options(a PRIVATE $BARE_GPU)" 'target_precompile_headers(a PRIVATE h.h)'
put h.h '#pragma once' 'inline int g() { return 1; }'
put a.cpp '#include "h.h"' 'int f() { int x = 0;' '#pragma omp target map(x)' 'x = g();' 'return x; }'
[ -n "$L" ] && way=-DCMAKE_CXX_COMPILER_LAUNCHER=$L || way=-DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON
$NEW_CMAKE -G Ninja -B build -DCMAKE_CXX_COMPILER=clang++ "$way" >&2 && $NEW_CMAKE --build build >&2
echo "build $?"
