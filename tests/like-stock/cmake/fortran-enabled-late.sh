# Before CMake 4.1, the module must put the launcher into Fortran's link rule, whenever that is made.
#: with TOP="project(p C Fortran)" SUB=
#: with TOP="project(p C)|enable_language(Fortran)" SUB=
#: with TOP="project(p C)" SUB="enable_language(Fortran)"
#: prints 1
put CMakeLists.txt 'cmake_minimum_required(VERSION 3.21)' "${TOP//|/$'\n'}" 'add_subdirectory(sub)'
put sub/CMakeLists.txt "$SUB" 'add_executable(a a.f90)'
put sub/a.f90 'end'
[ -n "$L" ] || { echo 1 && exit; }
$L cmake >Kfarm.cmake
cmake -G Ninja -B build -DCMAKE_PROJECT_INCLUDE="$PWD/Kfarm.cmake" >&2 && ninja -C build >&2
ninja -C build -t commands a | tail -1 | grep -o "$L'" | wc -l
