# The object of the last build is no input, and the reports name the tool that an agent ran.
#: with FARM=gcc CC=gcc SOURCE=a.c TOOL=cc1
#: with FARM='gcc '$NVCC CC=$NVCC SOURCE=a.cu TOOL=cicc
#: prints again 0; explained 0; named 0
#: stats {"stayed_here": {}, "file_hits": 1, "farm_source_hits": 0}
put $SOURCE 'int f(void) { return 1; }'
cc -c $SOURCE -o a.o
cc -c $SOURCE -o a.o; echo again $?
echo 'int g;' >>$SOURCE
[ -z "$L" ] || $L run -- $L $CC -c $SOURCE -o a.o 2>/dev/null
[ -z "$L" ] || [ "$($L explain a.o | grep -v '^  ran ' | tail -n +2)" = "  $SOURCE changed" ]; echo explained $?
[ -z "$L" ] || $L trace compare | grep -q " $TOOL$"; echo named $?
