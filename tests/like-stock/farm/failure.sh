# A compile that fails on an agent gives stock's errors and leaves stock's files.
#: with FARM=gcc CC=gcc SOURCE=a.c
#: with FARM=$NVCC CC=$NVCC SOURCE=a.cu
#: shows undeclared
put $SOURCE 'int f(void) { return undeclared; }'; put a.o old
cc -c $SOURCE -MMD -MF a.d 2>&1
echo $? $(ls)
