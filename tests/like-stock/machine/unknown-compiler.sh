# A program that starts no known compiler is cached whole, under the CPU and every variable.
#: prints first 0 MARK_a; again 0 MARK_a; variable 0 MARK_b; cpu 0 MARK_b
#: stats {"file_hits": 1}
put a.s '.data'
put own.c '#include <stdio.h>' '#include <string.h>' 'extern char **environ;' 'int main(int count, char **words) {' \
    '  getc(fopen(words[2], "r")); FILE *object = fopen("a.o", "w");' \
    '  for (char **at = environ; *at; at++) if (!strncmp(*at, "CI_SITE=", 8)) fprintf(object, "MARK_%s", *at + 8); }'
gcc own.c -o own
sed 's/^flags.*/& more/' /proc/cpuinfo >other-cpu
cp /proc/cpuinfo this-cpu
cc() { unshare -rm sh -c 'mount --bind cpu /proc/cpuinfo; exec "$@"' - $L ./own "$@"; }
cp this-cpu cpu
CI_SITE=a go first -c a.s
CI_SITE=a KFARM_VERBOSE=1 go again -c a.s
CI_SITE=b go variable -c a.s
cp other-cpu cpu
CI_SITE=b go cpu -c a.s
