# A header that a macro asks about is seen by each method, and by the text where nothing can watch.
#: with CC=clang KFARM_WATCH=notify
#: with CC=gcc KFARM_WATCH=notify
#: with CC="clang $BARE_GPU" KFARM_WATCH=notify
#: with CC=clang KFARM_WATCH=ptrace
#: with CC=gcc KFARM_WATCH=ptrace
#: with CC="clang $BARE_GPU" KFARM_WATCH=ptrace
#: with CC=gcc KFARM_WATCH=off
#: prints first 0 MARK_c; again 0 MARK_c; blas 0 MARK_blas,MARK_c; config 0 MARK_blas,MARK_c,MARK_config
#: stats {"file_hits": 1}
put a.c '#define HAVE(name) __has_include(<name>)' '#define CONFIG <BACKEND/config.h>' '#if HAVE(blas.h)' \
    'char a[] = "MARK_blas";' '#endif' '#if __has_include(CONFIG)' 'char b[] = "MARK_config";' '#endif' 'char c[] = "MARK_c";'
mkdir inc; flags='-Iinc -DBACKEND=fast -c a.c'
go first $flags; go again $flags; put inc/blas.h; go blas $flags; put inc/fast/config.h; go config $flags
