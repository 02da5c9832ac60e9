#!/usr/bin/env bash
# Installs what is missing, on Debian or Ubuntu, and says first what it will run.
#
#   scripts/setup.sh netcdf            libnetcdf's headers, and pkg-config to find them
#   scripts/setup.sh vulkan            Vulkan's loader, and a driver that needs no GPU
#   scripts/setup.sh program NAME      a program, from the package of the same name
#   scripts/setup.sh python DIR LIST   a virtual environment with the packages of a list in scripts/
#   scripts/setup.sh conda DIR PACKAGE NAME   the program DIR/bin/NAME, from conda-forge; needs micromamba
set -euo pipefail

announce_and_run() {
    echo "running: $*" >&2
    "$@" >&2
}

install_packages() {
    if ! command -v apt-get >/dev/null; then
        echo "error: install your system's equivalent of these Debian packages: $*" >&2
        exit 1
    fi
    local root=()
    [ "$(id -u)" = 0 ] || root=(sudo)
    echo "missing: $*" >&2
    announce_and_run "${root[@]}" apt-get update -qq
    announce_and_run "${root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "$@"
}

case "${1:-}" in
netcdf)
    pkg-config --exists netcdf 2>/dev/null || install_packages libnetcdf-dev pkg-config
    ;;
vulkan)
    compgen -G '/usr/share/vulkan/icd.d/lvp_icd*' >/dev/null || install_packages libvulkan1 mesa-vulkan-drivers
    ;;
program)
    command -v "$2" >/dev/null || install_packages "$2"
    ;;
python)
    requirements=$(dirname "$0")/$3
    cmp -s "$requirements" "$2/$3" && exit
    python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv
    announce_and_run python3 -m venv "$2"
    announce_and_run "$2/bin/pip" install --quiet --no-compile --requirement "$requirements"
    cp "$requirements" "$2/$3"
    ;;
conda)
    [ -x "$2/bin/$4" ] ||
        announce_and_run micromamba create --yes --quiet --prefix "$2" --channel conda-forge "$3"
    ;;
*)
    echo "usage: $0 netcdf | program NAME | python DIR LIST | conda DIR PACKAGE NAME" >&2
    exit 2
    ;;
esac
