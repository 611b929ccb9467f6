# shellcheck shell=bash
# Source this file, after toolchain.sh, to get the other releases of LLVM that the tests cover.

for release in 15 16 19 22; do
    has "clang-$release" && has "llc-$release" && has "clang-linker-wrapper-$release" ||
        install_packages --no-install-recommends "clang-$release" "clang-tools-$release" "llvm-$release"
done
