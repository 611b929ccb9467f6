# A wrapper of any name may read files and variables.
#: with CC=clang
#: with CC=gcc
#: prints first 0 MARK_1a; again 0 MARK_1a; file 0 MARK_2a; variable 0 MARK_2b; script 0 MARK_x2a
#: stats {"file_hits": 1}
put a.c 'char a[] = "MARK_" FROM_FILE FROM_VARIABLE;'
script ftn "exec $CC -DFROM_FILE=\\\"\$(cat site.conf)\\\" -DFROM_VARIABLE=\\\"\$SITE\\\" \"\$@\""
CC=./ftn; export SITE=a; put site.conf 1
go first -c a.c; SLURM_JOB_ID=7 go again -c a.c; put site.conf 2; go file -c a.c; SITE=b go variable -c a.c
sed -i 's/-DFROM_FILE=../&x/' ftn; go script -c a.c
