# shellcheck shell=bash
# Source this file, after toolchain.sh, to get the servers and network tools that tests and benchmarks start.

install_servers() {
    local missing=()
    has redis-server || missing+=(redis-server)
    [ -x /usr/sbin/nginx ] || missing+=(nginx-light)
    has openssl || missing+=(openssl)
    has curl || missing+=(curl)
    has ip || missing+=(iproute2)
    has sbatch && [ -x /usr/sbin/slurmd ] || missing+=(slurmctld slurmd slurm-client munge)
    [ ${#missing[@]} = 0 ] || install_packages --no-install-recommends "${missing[@]}"
    from_conda weed seaweedfs >/dev/null || echo "Without it, the tests of S3 will fail." >&2
}

install_servers
