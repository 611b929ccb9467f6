# A system header beside the sysroot is seen.
#: with CC=clang
#: with CC=gcc
#: prints first 0 MARK_1; again 0 MARK_1; edited 0 MARK_2
#: stats {"file_hits": 1}
mkdir -p root/usr/include; put root-extra/v.h '#define V "MARK_1"'; put a.c '#include <v.h>' 'char a[] = V;'
flags="--sysroot=$PWD/root -isystem $PWD/root-extra -MMD -c a.c"
go first $flags; go again $flags; put root-extra/v.h '#define V "MARK_2"'; go edited $flags
