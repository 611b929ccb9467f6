# `ldconfig` may make a compiler load another library, while the old one stays where it was.
#: no farm, since an equal library is a hit there
#: prints first 0; hit true; second 0; hit false
put a.c 'int a;'
library=$(ldd "$(gcc -print-prog-name=cc1)" | grep -o '/[^ ]*libz.so.1')
mkdir newer && cp "$library" newer
put ld.conf "$PWD/newer"
/sbin/ldconfig -X -C newer.cache -f ld.conf
cp /etc/ld.so.cache same.cache
gcc -c a.c && cc -c a.c
for cache in first:same:true second:newer:false; do
    IFS=: read -r name file hit <<<"$cache"
    unshare -rm sh -c 'mount --bind $0.cache /etc/ld.so.cache; exec "$@"' "$file" $L gcc -c a.c
    echo "$name $?"
    [ -z "$L" ] || hit=$($L explain --json a.o | grep -oE 'true|false' | head -1)
    echo "hit $hit"
done
