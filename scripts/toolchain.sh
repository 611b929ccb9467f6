# shellcheck shell=bash
# Source this file to get an offload toolchain. It installs what is missing: clang and Rust from the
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
    has cargo || has rustup || missing+=(rustup)
    [ ${#missing[@]} = 0 ] || install_packages "${missing[@]}"
    cargo --version >/dev/null 2>&1 || rustup default stable
}

# The examples and workloads need these. The quick tests do not, so whoever needs them calls this.
install_build_tools() {
    local missing=()
    has cmake || missing+=(cmake)
    has ninja || missing+=(ninja-build)
    [ -d /usr/include/eigen3 ] || missing+=(libeigen3-dev)
    [ ${#missing[@]} = 0 ] || install_packages "${missing[@]}"
}

is_cuda() { [ -x "$1/bin/ptxas" ] && [ -x "$1/bin/nvlink" ] && [ -d "$1/nvvm/libdevice" ] && [ -d "$1/include" ]; }

# The offload runtime of clang 20 and older cannot read CUDA 13's cubins, and runs the host code without a word.
is_cuda_12() { is_cuda "$1" && [[ $("$1/bin/ptxas" --version) == *'release 12.'* ]]; }

# Installs packages of conda-forge into a folder. Without a conda, conda's own library does it, which pip has.
install_from_conda_forge() {
    local prefix=$1 conda library=$kfarm_root/.toolchain/py-rattler
    shift
    if conda=$(find_conda); then
        "$conda" create -q -y -p "$prefix" -c conda-forge --override-channels "$@" >/dev/null && return
        echo "$conda cannot install these from conda-forge: $*" >&2
        return 1
    fi
    python3 -m pip --version >/dev/null 2>&1 || install_packages python3-pip
    [ -d "$library" ] || python3 -m pip install -q --target "$library" 'py-rattler>=0.9,<1'
    PYTHONPATH=$library python3 - "$prefix" "$@" <<'PYTHON'
import asyncio, sys, rattler
packages = asyncio.run(rattler.solve(["conda-forge"], sys.argv[2:], virtual_packages=rattler.VirtualPackage.detect()))
asyncio.run(rattler.install(packages, sys.argv[1], show_progress=False))
PYTHON
}

# Prints the path of a program, after installing its conda-forge package into .toolchain/ if need be.
from_conda() {
    local program=$1 prefix=$kfarm_root/.toolchain/${2%=*}
    command -v "$program" || command -v "$prefix/bin/$program" || {
        echo "Installing $2 into $prefix" >&2
        install_from_conda_forge "$prefix" "$2" && echo "$prefix/bin/$program"
    }
}

# Clang wants a toolkit's usual layout, which the packages do not have. NVIDIA's wheels have no nvlink before CUDA 13.
install_cuda() {
    local cuda=$1 packages=$1-packages release=${2:-12.4.131}
    echo "Installing ptxas, nvlink and libdevice into $cuda" >&2
    rm -rf "$cuda" "$packages"
    mkdir -p "$cuda"
    install_from_conda_forge "$packages" "cuda-nvcc-tools=$release" "cuda-nvvm-tools=$release" \
        "cuda-nvvm-impl=$release" cuda-cudart-dev
    ln -s "$packages/bin" "$packages/nvvm" "$packages"/targets/*/include "$cuda/"
    ln -s "$packages"/targets/*/lib "$cuda/lib64"
}

install_system_tools
export KFARM_TEST_CLANG=${KFARM_TEST_CLANG:-clang-19}

if [ -z "${KFARM_TEST_CUDA:-}" ]; then
    KFARM_TEST_CUDA=$kfarm_root/.toolchain/cuda
    if ! is_cuda_12 "$KFARM_TEST_CUDA"; then
        if is_cuda_12 /usr/local/cuda; then KFARM_TEST_CUDA=/usr/local/cuda; else install_cuda "$KFARM_TEST_CUDA"; fi
    fi
fi
export KFARM_TEST_CUDA

# Debian's clang finds its device runtime only through LIBRARY_PATH.
llvm_libraries=$(dirname "$(readlink -f "$(command -v "$KFARM_TEST_CLANG")")")/../lib
export LIBRARY_PATH=$llvm_libraries${LIBRARY_PATH:+:$LIBRARY_PATH}
export LD_LIBRARY_PATH=$llvm_libraries${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
