# Such a flag gets the user's own paths.
#: with CC=clang FLAGS='-fprofile-generate=$top/raw'
#: with CC=clang FLAGS='-fprofile-instr-generate -fcoverage-mapping'
#: with CC=clang FLAGS=--coverage
#: with CC=clang FLAGS='-fsanitize=address -fsanitize-ignorelist=$(echo "src:$top/src/*" > list; echo list)'
#: with CC=gcc FLAGS='-frandom-seed=1 -fprofile-generate'
#: with CC=gcc FLAGS='-finstrument-functions -finstrument-functions-exclude-file-list=$top/src'
#: stats {"file_hits": 1}
SHOW='cksum a.o'
in_folders one/build two/build two/build
