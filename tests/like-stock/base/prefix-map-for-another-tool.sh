# A prefix map that nvcc passes on cannot be rewritten, so the paths stay as they are.
#: with CC=$NVCC
#: prints MARK_top/src/a.cu
export KFARM_BASE_DIR=$PWD
put src/a.cu 'char a[] = "MARK_" __FILE__;'
cc -Xcompiler -ffile-prefix-map="$PWD"=top -c "$PWD/src/a.cu" && grep -ao 'MARK_[a-z./]*' a.o
