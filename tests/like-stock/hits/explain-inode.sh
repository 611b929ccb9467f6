# An editor that saves to a new file has changed it. Only a file with its old text is blamed on its inode.
#: prints changed 0; inode 0
cp $TOOLS/../tests/inputs/two-kernels.c a.c
build() { $L clang $GPU -O1 -Rpass=none -c a.c; }
build; sed -i '$a int more;' a.c; build
[ -z "$L" ] || $L explain a.o | grep -q 'a.c changed'; echo changed $?
sed -i '' a.c; build
[ -z "$L" ] || $L explain a.o | grep -q 'a.c has another inode'; echo inode $?
