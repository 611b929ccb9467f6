# A stream is read once, and never cached.
#: with CC=clang
#: with CC=gcc
#: prints  7 0 MARK_1;  7 0 MARK_2
#: stats {"file_hits": 0, "uncached": {"stream": 14}}
put e.c 'int e;'; put in.c '#include "/dev/stdin"'; mkfifo pipe.c
for n in 1 2; do
    text="char a[] = \"MARK_$n\";"; put a.txt "$text"
    echo "$text" | go dash -x c -c - -o a.o
    echo "$text" | go stdin -x c -c /dev/stdin -o a.o
    go redirected -x c -c /dev/stdin -o a.o < a.txt
    go substituted -x c -c <(echo "$text") -o a.o
    echo "$text" | go forced -include /dev/stdin -c e.c -o a.o
    go included -c in.c -o a.o < a.txt
    echo "$text" > pipe.c & go named -c pipe.c -o a.o
done | cut -d' ' -f2- | uniq -c | tr -s ' '
