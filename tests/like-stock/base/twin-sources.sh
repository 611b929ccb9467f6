# Two folders of one build have an equal source, and each object needs an id of its own.
#: with CC="clang++ -x hip --offload-arch=gfx90a -nogpuinc -nogpulib"
#: with CC="$NVCC -x cu -rdc=true"
#: prints 0
export KFARM_BASE_DIR=$PWD
for part in fluid solid; do
    put $part/probe.src 'static __attribute__((device, used)) int probes;'
    (cd $part && cc -c probe.src -o probe.o)
done
nm -g --defined-only ./*/probe.o | grep -oE '(__hip_cuid|__fatbinwrap).*' | sort | uniq -d | wc -l
