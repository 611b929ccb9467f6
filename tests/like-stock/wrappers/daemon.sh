# A daemon that keeps the wrapper's output holds nothing up, lives on, and can still open files and print.
#: with THEN="exec gcc -c a.c"
#: with THEN="cp a.c a.o"
#: prints status 0; int a;; status 0; int a;
put a.c 'int a;'
script w "setsid sh -c 'until [ -e go ]; do sleep 0.01; done; cat a.c; rm go' &" "$THEN"
for n in 1 2; do
    timeout 60 $L ./w -c a.c
    echo "status $?"
    touch go && await test ! -e go && sleep 0.2
done
