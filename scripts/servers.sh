# shellcheck shell=bash
# Source this file, after toolchain.sh, to get the servers and network tools that tests and benchmarks start.

# Prints the path of a program, after installing its conda-forge package into .toolchain/ if need be.
from_conda() {
    local program=$1 prefix=$PWD/.toolchain/${2%=*} conda
    command -v "$program" || command -v "$prefix/bin/$program" || {
        if ! conda=$(find_conda); then
            echo "Put $program, from the package $2, on PATH, or put micromamba there to have it installed." >&2
            return 1
        fi
        echo "Installing $2 into $prefix" >&2
        "$conda" create -q -y -p "$prefix" -c conda-forge --override-channels "$2" >/dev/null && echo "$prefix/bin/$program"
    }
}

install_servers() {
    local missing=()
    has redis-server || missing+=(redis-server)
    has curl || missing+=(curl)
    has ip || missing+=(iproute2)
    has sbatch && [ -x /usr/sbin/slurmd ] || missing+=(slurmctld slurmd slurm-client munge)
    [ ${#missing[@]} = 0 ] || install_packages --no-install-recommends "${missing[@]}"
    from_conda weed seaweedfs >/dev/null || echo "Without it, the two tests of S3 will fail." >&2
}

install_servers
