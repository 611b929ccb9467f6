# CMAKE_PROJECT_INCLUDE may be a list, of files or of modules.
#: with LIST="$PWD/Kfarm.cmake;$PWD/site.cmake"
#: with LIST="site;Kfarm"
#: prints 1
put a.c 'int a;'
put site.cmake ''
put CMakeLists.txt 'cmake_minimum_required(VERSION 3.29)' 'project(p C)' 'add_library(a OBJECT a.c)'
[ -n "$L" ] || { echo 1 && exit; }
$L cmake >Kfarm.cmake
$NEW_CMAKE -G Ninja -B build -DCMAKE_MODULE_PATH="$PWD" -DCMAKE_PROJECT_INCLUDE="$LIST" >&2
ninja -C build -t commands a | grep -c "$L "
