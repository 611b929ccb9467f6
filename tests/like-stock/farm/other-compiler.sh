# When no agent has the compiler, the message names the file that differs.
#: with FARM=gcc CC=gcc
#: prints first 0 MARK_1
#: stats {"stayed_here": {"no-agent": 1}}
put a.c 'char v[] = "MARK_1";'
mkdir lib; cp "$(gcc -print-file-name=libz.so.1)" lib; echo patched >>lib/libz.so.1
LD_LIBRARY_PATH=$PWD/lib go first -c a.c 2>messages
[ -z "$L" ] || grep -q 'no agent has this cc1: .* differs in libz.so.1' messages || cat messages
