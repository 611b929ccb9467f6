# shellcheck shell=bash
# Source this file, after toolchain.sh, to get the servers and network tools that tests and benchmarks start.

# Prints the path of a program, after installing its conda-forge package into .toolchain/ if need be.
from_conda() {
    local program=$1 prefix=$PWD/.toolchain/${2%=*}
    command -v "$program" || command -v "$prefix/bin/$program" || {
        echo "Installing $2 into $prefix" >&2
        install_from_conda_forge "$prefix" "$2" && echo "$prefix/bin/$program"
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
