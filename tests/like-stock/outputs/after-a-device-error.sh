# A compile that fails in any of its passes leaves what stock does.
#: with CC="clang $BARE_GPU"
#: stats {"file_hits": 2, "uncached": {"compile-failed": 3}}
put h.h; put g.h
good() { put a.c '#include "h.h"' 'int f(int x) {' '#pragma omp target map(x)' 'x++;' 'return x; }'; cc -MMD -c a.c; }
bad() { good; put a.c "$@"; cc -MMD -c a.c; echo "$? $(ls a.* | paste -sd' ') $(rules a.d)"; }
bad '#include "g.h"' 'int x = ;'; bad '#include "none.h"'
bad '#include "g.h"' '#ifdef __NVPTX__' '#error' '#endif'
