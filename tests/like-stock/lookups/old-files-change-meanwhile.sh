# GCC looks at old and missing files without a stop, so kfarm must see afterwards that they have changed.
#: with CC=gcc CHANGE=edit
#: with CC=gcc CHANGE=hide
#: with CC=gcc CHANGE=relink KFARM_WATCH=ptrace
#: prints first 0 MARK_old; again 0 MARK_new
mkdir near
put old/b.h 'char b[] = "MARK_old";'
put new/b.h 'char b[] = "MARK_new";'
ln -s old far
put a.c '#include <b.h>' '#warning read' '#define A(x) x x x x x x x x x x' 'int f(int x) { A(A(A(A(x++; x++; x++;)))) return x; }'
sleep 3.1
change() {
    case $CHANGE in
    edit) cp new/b.h old ;;
    hide) cp new/b.h near ;;
    relink) ln -sfn new far ;;
    esac
}
flags="-isystem $PWD/near -isystem $PWD/far -c a.c"
go first $flags 2> >(read -r && change && cat >/dev/null)
wait $!
go again $flags 2>/dev/null
