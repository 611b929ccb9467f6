# Each compiler has a variable that adds flags. Other variables make no miss, and no value is stored.
#: with CC=/usr/lib/llvm-22/bin/flang SOURCE=a.F90 MORE=FCC_OVERRIDE_OPTIONS=#+-DSITE
#: with CC=clang SOURCE=a.c MORE=CCC_OVERRIDE_OPTIONS=#+-DSITE
#: with CC="clang $BARE_GPU" SOURCE=a.c MORE=CCC_OVERRIDE_OPTIONS=#+-DSITE
#: with CC=$NVCC SOURCE=a.cu MORE=NVCC_APPEND_FLAGS=-DSITE
#: prints first 0 MARK_none; other 0 MARK_none; more 0 MARK_site
#: stats {"file_hits": 1}
put a.F90 '#ifdef SITE' 'print *, "MARK_site"' '#else' 'print *, "MARK_none"' '#endif' 'end'
put a.c '#ifdef SITE' 'char a[] = "MARK_site";' '#else' 'char a[] = "MARK_none";' '#endif'
cp a.c a.cu
go first -c $SOURCE
HOME=/nowhere HOSTNAME=other SLURM_JOB_ID=7 go other -c $SOURCE
export "${MORE?}"
go more -c $SOURCE
