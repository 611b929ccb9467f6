# A depfile keeps the command's paths, whichever flag names it.
#: with CC=$NVCC FLAGS="--generate-dependencies-with-compile --dependency-output k.dep"
#: with CC="gcc -x c" FLAGS="-MD -Xpreprocessor -MF -Xpreprocessor k.dep"
#: prints TOP/build/k.o TOP/src/k.cu TOP/build/gen/size.h; TOP/build/k.o TOP/src/k.cu TOP/build/gen/size.h
#: stats {"file_hits": 1}
export KFARM_BASE_DIR=$PWD
top=$PWD
put src/k.cu '#include "size.h"' 'int k = SIZE;'
put build/gen/size.h '#define SIZE 4'
cd build || exit
for n in 1 2; do
    cc -I"$top/build/gen" $FLAGS -c "$top/src/k.cu" -o "$top/build/k.o"
    rules k.dep | tr -d : | tr ' ' '\n' | grep -E 'k\.o|k\.cu|/size\.h' | sed "s|$top|TOP|" | paste -sd' '
done
