# A specs file that appears is seen.
#: with CC=gcc
#: prints first 0 ; again 0 ; added 0 MARK_site
#: stats {"file_hits": 1}
put a.c '#ifdef SITE' 'char a[] = "MARK_site";' '#endif'; mkdir site; flags='-Bsite/ -c a.c'
go first $flags; go again $flags; put site/specs '*cpp:' '+ -DSITE'; go added $flags
