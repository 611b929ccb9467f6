# A depfile has stock's bytes.
#: with CC=clang++
#: with CC=g++
#: stats {"file_hits": 1}
put a.cpp '#include <vector>'
for round in 1 2; do cc -MD -MP -MT $(printf %060d 1) -MT $(printf %020d 2) -MT c -c a.cpp; cksum a.d; done
