# A configuration file that appears is seen.
#: with CC=clang
#: prints first 0 ; again 0 ; added 0 MARK_site; first 0 ; again 0 ; added 0 MARK_site
#: stats {"file_hits": 4}
put a.c '#ifdef SITE' 'char a[] = "MARK_site";' '#endif'
for kind in system user; do
    mkdir $kind; flags="--config-$kind-dir=$kind -c a.c"
    go first $flags; go again $flags; put $kind/clang.cfg -DSITE; go added $flags
done
