# shellcheck shell=bash
# Source this file, after servers.sh, to get the programs that the tests hold traces, pages and deploy/ against.

# Prints the path of a program, after installing its npm package into .toolchain/ if need be.
from_npm() {
    local prefix=$PWD/.toolchain/${2%@*}
    has npm || install_packages npm
    [ -x "$prefix/node_modules/.bin/$1" ] || npm install --silent --prefix "$prefix" "$2" >&2
    echo "$prefix/node_modules/.bin/$1"
}

install_checkers() {
    local missing=() pair
    for pair in chromium:chromium chromedriver:chromium-driver promtool:prometheus tmux:tmux openssl:openssl \
        systemd-analyze:systemd modulecmd:environment-modules python3:python3 strace:strace; do
        has "${pair%:*}" || missing+=("${pair#*:}")
    done
    [ -x /usr/bin/time ] || missing+=(time)
    [ ${#missing[@]} = 0 ] || install_packages --no-install-recommends "${missing[@]}"
    for pair in otel-tui docker-compose apptainer actionlint rattler-build; do
        from_conda $pair $pair >/dev/null || echo "Without it, its test will fail." >&2
    done
    from_npm dockerfile-utils dockerfile-utils@0.16 >/dev/null
    if [ ! -d .toolchain/kubernetes-validate ]; then
        python3 -m pip --version >/dev/null 2>&1 || install_packages python3-pip
        python3 -m pip install -q --target .toolchain/kubernetes-validate kubernetes-validate
    fi
}

install_checkers
