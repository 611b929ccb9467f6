# shellcheck shell=bash
# Source this file to get an offload toolchain. It installs what is missing: clang and the build tools from the
# system's packages, and ptxas, nvlink and libdevice into .toolchain/ at the top of the repository.
#
# It exports KFARM_TEST_CLANG (the C compiler; the C++ one lies beside it), KFARM_TEST_CUDA and the library paths.
# Set either variable first to use a toolchain of your own.

kfarm_root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

has() { command -v "$1" >/dev/null; }

find_conda() { command -v micromamba || command -v mamba || command -v conda; }

install_packages() {
    local run_as=()
    if ! has apt-get; then
        echo "Install the equivalents of these Debian packages, then run this again: $*" >&2
        return 1
    fi
    [ "$(id -u)" = 0 ] || run_as=(sudo)
    echo "Installing $*" >&2
    "${run_as[@]}" apt-get update -qq
    "${run_as[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$@" >/dev/null
}

install_system_tools() {
    local missing=()
    if [ -z "${KFARM_TEST_CLANG:-}" ] && ! { has clang-linker-wrapper-19 && [ -e /usr/lib/llvm-19/lib/libomptarget.so ]; }; then
        missing+=(clang-19 clang-tools-19 llvm-19 libomp-19-dev)
    fi
    has g++ && has make || missing+=(build-essential)
    has cmake || missing+=(cmake)
    has ninja || missing+=(ninja-build)
    has cargo || has rustup || missing+=(rustup)
    [ -d /usr/include/eigen3 ] || missing+=(libeigen3-dev)
    [ ${#missing[@]} = 0 ] || install_packages "${missing[@]}"
    cargo --version >/dev/null 2>&1 || rustup default stable
}

is_cuda() { [ -x "$1/bin/ptxas" ] && [ -x "$1/bin/nvlink" ] && [ -d "$1/nvvm/libdevice" ] && [ -d "$1/include" ]; }

# Clang wants a toolkit's usual layout, which neither source has.
install_cuda() {
    local cuda=$1 packages=$1-packages release=${2:-12.4.131} conda
    conda=$(find_conda || true)
    echo "Installing ptxas, nvlink and libdevice into $cuda" >&2
    rm -rf "$cuda" "$packages"
    mkdir -p "$cuda"
    if [ -n "$conda" ]; then
        "$conda" create -q -y -p "$packages" -c conda-forge --override-channels "cuda-nvcc-tools=$release" \
            "cuda-nvvm-tools=$release" "cuda-nvvm-impl=$release" cuda-cudart-dev >/dev/null
        ln -s "$packages/bin" "$packages/nvvm" "$packages"/targets/*/include "$cuda/"
        ln -s "$packages"/targets/*/lib "$cuda/lib64"
    else
        python3 -m pip --version >/dev/null 2>&1 || install_packages python3-pip
        python3 -m pip install -q --target "$packages" 'nvidia-cuda-nvcc==13.0.*' 'nvidia-nvvm==13.0.*' \
            'nvidia-cuda-runtime==13.0.*' 'nvidia-cuda-crt==13.0.*'
        ln -s "$packages"/nvidia/cu13/{bin,nvvm,include} "$cuda/"
        ln -s "$packages/nvidia/cu13/lib" "$cuda/lib64"
    fi
}

install_system_tools
export KFARM_TEST_CLANG=${KFARM_TEST_CLANG:-clang-19}

if [ -z "${KFARM_TEST_CUDA:-}" ]; then
    KFARM_TEST_CUDA=$kfarm_root/.toolchain/cuda
    if ! is_cuda "$KFARM_TEST_CUDA"; then
        if is_cuda /usr/local/cuda; then KFARM_TEST_CUDA=/usr/local/cuda; else install_cuda "$KFARM_TEST_CUDA"; fi
    fi
fi
export KFARM_TEST_CUDA

# Debian's clang finds its device runtime only through LIBRARY_PATH.
llvm_libraries=$(dirname "$(readlink -f "$(command -v "$KFARM_TEST_CLANG")")")/../lib
export LIBRARY_PATH=$llvm_libraries${LIBRARY_PATH:+:$LIBRARY_PATH}
export LD_LIBRARY_PATH=$llvm_libraries${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
