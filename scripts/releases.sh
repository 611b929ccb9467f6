# shellcheck shell=bash
# Source this file, after toolchain.sh and servers.sh, to get the other releases of LLVM and CUDA that the tests cover,
# and the programs that users put in one chain with kfarm.

# shellcheck source=scripts/llvm.sh
source scripts/llvm.sh

# The OpenMP packages of two releases exclude each other, so these are unpacked into .toolchain/.
unpack_openmp() {
    local target=$PWD/.toolchain/openmp-$1 downloads package
    shift
    [ ! -d "$target" ] || return 0
    echo "Unpacking $* into $target" >&2
    downloads=$(mktemp -d)
    chmod a+rwx "$downloads"
    (cd "$downloads" && apt-get download -qq "$@") || { install_packages apt && (cd "$downloads" && apt-get download -qq "$@"); }
    for package in "$downloads"/*.deb; do dpkg -x "$package" "$downloads/root"; done
    mkdir -p "$PWD/.toolchain"
    mv "$downloads/root" "$target"
    rm -rf "$downloads"
}

# conda-forge has HIP's libraries, and only Debian unstable its headers and hipcc.
install_hip() {
    install_from_conda_forge "$1" hip-runtime-amd=6.3.3
    unpack_unstable "$1/debian" libamdhip64-dev hipcc
    use_own_libraries "$PWD/.toolchain/unstable-23" "$1/debian/usr/bin/hipcc"
    cp -r "$1"/debian/usr/{include,share,bin} "$1"
}

install_releases() {
    local missing=() release cuda=$PWD/.toolchain/cuda-13
    for release in 15 16 19; do
        has "clang-$release" && has "llc-$release" && [ -e "/usr/lib/llvm-$release/bin/clang-linker-wrapper" ] ||
            missing+=("clang-$release" "clang-tools-$release" "llvm-$release")
    done
    [ -d /usr/lib/llvm-19/lib/clang/19/lib/linux ] || missing+=(libclang-rt-19-dev)
    has gfortran || missing+=(gfortran)
    has flang-new-19 || missing+=(flang-19)
    has x86_64-linux-gnu-accel-nvptx-none-gcc-12 || missing+=(gcc-12-offload-nvptx)
    has gdb || missing+=(gdb)
    has meson || missing+=(meson)
    has bear || missing+=(bear)
    has ccache || missing+=(ccache)
    has mpicxx.mpich || missing+=(mpich libmpich-dev)
    has mpicxx.openmpi || missing+=(openmpi-bin libopenmpi-dev)
    [ ${#missing[@]} = 0 ] || install_packages --no-install-recommends "${missing[@]}"
    unpack_openmp 15 libomp-15-dev libomp5-15
    unpack_openmp 16 libomp-16-dev libomp5-16
    unpack_openmp 22 libomp-22-dev liboffload-22 liboffload-22-dev
    from_conda nvcc cuda-nvcc-impl=12.4 >/dev/null
        [ -x .toolchain/cuda-13-nvcc/bin/cuobjdump ] ||
        install_from_conda_forge "$PWD/.toolchain/cuda-13-nvcc" cuda-{nvcc-impl,cuobjdump,nvdisasm}=13.0
        [ -x .toolchain/hip/bin/hipcc ] || install_hip "$PWD/.toolchain/hip"
    [ -x .toolchain/cmake/bin/cmake ] || install_from_conda_forge "$PWD/.toolchain/cmake" "cmake>=4"
    is_cuda "$cuda" || install_cuda "$cuda" 13.0
}

install_releases
