# GCC takes __TIMESTAMP__ from the file, and an old clang knows no SOURCE_DATE_EPOCH.
#: with CC=gcc
#: with CC=clang-15
#: prints 2001; 2002
put a.c '#define JOIN(a, b) a##b' 'char date[] = __DATE__, stamp[] = JOIN(__TIME, STAMP__);'
for year in 2001 2002; do
    touch -d $year-06-01 a.c
    SOURCE_DATE_EPOCH=0 cc -c a.c && grep -ao ':00 200.' a.o | cut -c5-
done
