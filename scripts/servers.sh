# shellcheck shell=bash
# Source this file, after toolchain.sh, to get the servers and network tools that tests and benchmarks start.

install_servers() {
    local missing=() conda
    has redis-server || missing+=(redis-server)
    has curl || missing+=(curl)
    has ip || missing+=(iproute2)
    [ ${#missing[@]} = 0 ] || install_packages "${missing[@]}"

    if has weed || [ -x .toolchain/seaweedfs/bin/weed ]; then
        return
    fi
    if conda=$(command -v micromamba || command -v mamba || command -v conda); then
        echo "Installing SeaweedFS into .toolchain/seaweedfs" >&2
        "$conda" create -q -y -p "$PWD/.toolchain/seaweedfs" -c conda-forge --override-channels seaweedfs >/dev/null
    else
        echo "The two tests of S3 need SeaweedFS: put its weed program, or micromamba, on PATH." >&2
    fi
}

install_servers
