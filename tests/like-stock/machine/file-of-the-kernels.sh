# What the kernel makes up has no times to go by.
#: prints first 0 MARK_one; second 0 MARK_two
#: stats {"uncached": {"unseen-input": 2}}
put a.s
ln -s /proc/sys/kernel/hostname name
script own '{ printf MARK_; cat name "$2"; } > a.o'
cc() { unshare -ru sh -c 'echo $0 > /proc/sys/kernel/hostname; exec "$@"' "$NAME" $L ./own "$@"; }
NAME=one go first -c a.s
NAME=two go second -c a.s
