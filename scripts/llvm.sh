# shellcheck shell=bash
# Source this file, after toolchain.sh, to get LLVM 20 to 23 with their device runtimes, and AMD's device libraries.
# TESTING.md says where each comes from.

toolchains=$PWD/.toolchain

# The first of the machine's own apt sources that has Debian's main archive.
debian_mirror() {
    # shellcheck disable=SC2016
    apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | awk 'NR == 1; END { exit !NR }' || {
        echo "No apt source of this machine is a mirror of Debian. Add one, and run apt-get update." >&2
        return 1
    }
}

# Unpacks packages of Debian unstable into a folder, and leaves the system's own packages alone.
unpack_unstable() {
    local target=$1 state=$toolchains/unstable downloads package mirror
    shift
    local options=(-qq -o "Dir::Etc::SourceList=$state/sources.list" -o Dir::Etc::SourceParts=-
        -o "Dir::State::Lists=$state/lists" -o "Dir::Cache=$state" -o "APT::Sandbox::User=$(id -un)"
        -o Acquire::Languages=none)
    echo "Unpacking $* into $target" >&2
    mkdir -p "$state/lists/partial"
    mirror=$(debian_mirror)
    echo "deb $mirror unstable main" >"$state/sources.list"
    apt-get "${options[@]}" update
    downloads=$(mktemp -d)
    (cd "$downloads" && apt-get "${options[@]}" download "$@")
    for package in "$downloads"/*.deb; do dpkg -x "$package" "$target"; done
    rm -rf "$downloads"
}

# Conda's clang is set up for conda's own C library, and the tests use the system's.
install_conda_llvm() {
    local prefix=$toolchains/llvm-$1
    echo "Installing LLVM $1 into $prefix" >&2
    install_from_conda_forge "$prefix" {clang,clangxx,clang-tools,lld,llvm-tools,llvm-openmp}="$1"
    rm -f "$prefix"/bin/*.cfg
}

# The programs of Debian unstable need its C library, so each is given that one's loader.
use_own_libraries() {
    local libraries=$1/usr/lib/x86_64-linux-gnu program
    for program in "${@:2}"; do
        patchelf --set-interpreter "$libraries/ld-linux-x86-64.so.2" --force-rpath --set-rpath "$libraries" \
            "$(readlink -f "$program")"
    done
}

install_llvm_23() {
    local root=$toolchains/unstable-23
    unpack_unstable "$root" {clang,clang-tools,lld,llvm}-23 libllvm23 libclang-cpp23 libclang-common-23-dev \
        libomp-23-dev libc6 libstdc++6 libgcc-s1 libz3-4 libzstd1 zlib1g libedit2 libffi8 libxml2-16 libtinfo6 libbsd0 \
        libmd0
    use_own_libraries "$root" "$root"/usr/lib/llvm-23/bin/{clang,clang-linker-wrapper,clang-nvlink-wrapper,lld} \
        "$root"/usr/lib/llvm-23/bin/{llc,opt,llvm-offload-binary,llvm-link,llvm-ar,clang-offload-bundler,llvm-objcopy}
    # A library with a search path of its own would ignore its program's.
    patchelf --remove-rpath "$root"/usr/lib/x86_64-linux-gnu/libLLVM.so.23.* "$root"/usr/lib/llvm-23/lib/libclang-cpp.so.23.*
    # Its own disassembler would need curl and all of that library's own.
    ln -sf /usr/lib/llvm-22/bin/llvm-objdump "$root/usr/lib/llvm-23/bin"
    ln -sfn "$root/usr/lib/llvm-23" "$toolchains/llvm-23"
}

# No package has the device runtime of LLVM 22 or 23. Their links get that of 21, with the functions that are new.
lend_runtime() {
    local bin=$1 folder=$2 triple name
    for triple in nvptx64-nvidia-cuda:nvptx amdgcn-amd-amdhsa:amdgpu; do
        name=libomptarget-${triple#*:}.bc
        triple=${triple%:*}
        mkdir -p "$folder/$triple"
        "$bin/clang" -cc1 -triple "$triple" -O2 -emit-llvm-bc -fvisibility=hidden -mcode-object-version=none \
            "$PWD/tests/inputs/newer-runtime.c" -o - |
            "$bin/llvm-link" --suppress-warnings - "$toolchains/llvm-21/lib/$triple/$name" -o "$folder/$triple/$name"
        "$bin/llvm-ar" rcs "$folder/$triple/libompdevice.a" "$folder/$triple/$name"
    done
}

install_llvm() {
    local missing=() runtime=$toolchains/unstable-21
    has patchelf || missing+=(patchelf)
    has ld.lld-19 || missing+=(lld-19)
    has clang-linker-wrapper-22 && has llc-22 && has ld.lld-22 && has flang-22 ||
        missing+=(clang-22 clang-tools-22 llvm-22 lld-22 flang-22)
    [ ${#missing[@]} = 0 ] || install_packages --no-install-recommends "${missing[@]}"
    [ -e "$toolchains/llvm-installed" ] && "$toolchains/llvm-23/bin/clang-offload-bundler" --version >/dev/null 2>&1 && return

    rm -rf "$toolchains"/{llvm-2?,unstable-2?,runtime-2?,rocm}
    install_from_conda_forge "$toolchains/rocm" rocm-device-libs=6.4.3
    install_conda_llvm 20
    # The runtime of LLVM 19 serves clang 20 too, which knows it by another name.
    ln -s /usr/lib/llvm-19/lib/libomptarget-nvptx-sm_80.bc "$toolchains/llvm-20/lib/libomptarget-nvptx.bc"
    ln -s /usr/lib/llvm-19/lib/libomptarget.devicertl.a "$toolchains/llvm-20/lib"
    install_conda_llvm 21
    unpack_unstable "$runtime" liboffload-21-dev
    cp -r "$runtime"/usr/lib/llvm-21/lib/{nvptx64-nvidia-cuda,amdgcn-amd-amdhsa} "$toolchains/llvm-21/lib"
    install_llvm_23
    lend_runtime /usr/lib/llvm-22/bin "$toolchains/runtime-22"
    lend_runtime "$toolchains/llvm-23/bin" "$toolchains/runtime-23"
    touch "$toolchains/llvm-installed"
}

install_llvm
