# Outputs that hold the working folder, and inputs that are found from it.
#: with CC=gcc
#: with CC=clang
#: shows two 0 MARK_two
top=$PWD
put a.c '#include <b.h>' 'int f(void) { return 1; }'
put same/b.h
echo '*cc1_options:
+ -g' >debug.specs
[ $CC = gcc ] && hidden=-specs=$top/debug.specs || hidden=-Xclang=-debug-info-kind=limited
for folder in one two; do
    put $folder/near/b.h "char a[] = \"MARK_$folder\";"
    cd $folder
    go $folder -isystem near -c $top/a.c
    for flag in -g --coverage "-g -gz" $hidden; do
        cc $flag -I$top/same -c $top/a.c && readelf -z -p .debug_line_str -p .debug_str -p .rodata -p .rodata.str1.1 a.o 2>/dev/null | grep -c "work/$folder"
    done
    cd ..
done
