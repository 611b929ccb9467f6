# shellcheck shell=bash
# Source this file to run sm_80 programs without a GPU. It builds the PTX simulator, and exports KFARM_TEST_SIM_CUDA
# and a library path in which the simulator is the CUDA driver. SIMULATOR.md has an example.

# shellcheck source=scripts/toolchain.sh
source "$(dirname "${BASH_SOURCE[0]}")/toolchain.sh"

# Replaces a file in one step, since a program may be running from the old one.
install_if_changed() {
    cmp -s "$1" "$2" || { install -m 755 "$1" "$2.$$" && mv "$2.$$" "$2"; }
}

# The toolkit is the real one, but for a ptxas and an nvlink that attach the PTX to each cubin.
install_simulator() {
    local prefix=$1 real built entry wrapper
    real=$(realpath "$KFARM_TEST_CUDA")
    (cd "$kfarm_root" && cargo build --locked --quiet --package kfarm-simulator) || return
    built=$(cd "$kfarm_root" && realpath "${CARGO_TARGET_DIR:-target}/debug")
    mkdir -p "$prefix/lib" "$prefix/cuda/bin"
    install_if_changed "$built/libkfarm_simulator.so" "$prefix/lib/libcuda.so.1"
    install_if_changed "$built/kfarm-attach-ptx" "$prefix/kfarm-attach-ptx"
    ln -sfn libcuda.so.1 "$prefix/lib/libcuda.so"
    wrapper=$(mktemp)
    for entry in "$real"/* "$real"/bin/*; do
        case ${entry#"$real"/} in
        bin) ;;
        bin/ptxas | bin/nvlink)
            printf '#!/bin/bash\nexec %q %q "$@"\n' "$prefix/kfarm-attach-ptx" "$entry" >"$wrapper"
            install_if_changed "$wrapper" "$prefix/cuda${entry#"$real"}"
            ;;
        *) ln -sfn "$entry" "$prefix/cuda${entry#"$real"}" ;;
        esac
    done
    rm "$wrapper"
}

install_simulator "$kfarm_root/.toolchain/simulator" || return
export KFARM_TEST_SIM_CUDA=$kfarm_root/.toolchain/simulator/cuda
export LD_LIBRARY_PATH=$kfarm_root/.toolchain/simulator/lib:$LD_LIBRARY_PATH
