# A compressed output may hold the folder where no search finds it.
#: prints second
root=$PWD
for checkout in first second; do
    top=$root/$checkout
    put "$top/src/a.c" 'int main(int n, char **v) {' "  return n * 3; // as compiled" '}'
    mkdir "$top/build" && cd "$top/build" || exit
    KFARM_BASE_DIR=$top cc -g -O1 -flto -c "$top/src/a.c" && gcc -g -O1 -flto a.o -o app
done
sed -i 's/as compiled/first/' "$root/first/src/a.c"
sed -i 's/as compiled/second/' "$root/second/src/a.c"
gdb -q -nx -batch -iex 'set debuginfod enabled off' -ex 'break main' -ex run app 2>&1 | tail -n 1 | grep -o '[a-z]*$'
