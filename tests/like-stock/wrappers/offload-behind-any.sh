# An offload source is split behind a wrapper that adds the flags, prints, moves, clears its environment,
# and changes the object afterwards.
#: with WRAPPER=script
#: with WRAPPER=python
#: with WRAPPER=bin/clang
#: prints notice; 2 after; notice; 2 after
#: stats {"kernels": 4, "pieces": 4, "source_hits": 1, "whole_modules": {}}
put src/a.c 'int f(int x) {' '#pragma omp target map(x)' 'x++;' '#pragma omp target map(x)' 'x *= 3;' 'return x; }'
script script 'echo notice; cd src' "env -i PATH=\"\$PATH\" LIBRARY_PATH=\$LIBRARY_PATH clang $BARE_GPU -O1 \"\$@\" || exit" 'echo MARK_after >> a.o'
put python '#!/usr/bin/env python3' 'import subprocess, sys' 'sys.exit(subprocess.call(["./script"] + sys.argv[1:]))'
put start.c '#include <unistd.h>' 'int main(int count, char **words) { return execv("./script", words); }'
chmod +x python && mkdir bin && gcc start.c -o bin/clang
for n in 1 2; do
    $L ./$WRAPPER -c a.c
    echo "$(nm src/a.o | grep -c region_id) $(marks src/a.o | cut -d_ -f2)"
done
