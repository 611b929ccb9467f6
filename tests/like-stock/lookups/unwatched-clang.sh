# Where nothing can watch, clang's IR is the proof.
#: with CC=clang KFARM_WATCH=off
#: prints first 0 MARK_c; again 0 MARK_c; blas 0 MARK_blas,MARK_c; config 0 MARK_blas,MARK_c,MARK_config
#: stats {"file_hits": 0, "host_hits": 1, "uncached": {"cannot-watch": 4}}
put a.c '#define HAVE(name) __has_include(<name>)' '#define CONFIG <BACKEND/config.h>' '#if HAVE(blas.h)' \
    'char a[] = "MARK_blas";' '#endif' '#if __has_include(CONFIG)' 'char b[] = "MARK_config";' '#endif' 'char c[] = "MARK_c";'
mkdir inc; flags='-Iinc -DBACKEND=fast -c a.c'
go first $flags; go again $flags; put inc/blas.h; go blas $flags; put inc/fast/config.h; go config $flags
