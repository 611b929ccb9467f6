# An offload source may be a stream.
#: with CC="clang $BARE_GPU"
#: prints stdin 0 MARK_1
#: stats {"file_hits": 0}
echo 'char a[] = "MARK_1";' | go stdin -x c -c /dev/stdin -o a.o
