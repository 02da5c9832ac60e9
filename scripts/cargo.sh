#!/usr/bin/env bash
# Runs a cargo subcommand with libnetcdf installed, and with the `cuda` feature where there is a
# toolkit and a GPU. NCFEED_CUDA=0 or 1 overrides that.
set -euo pipefail
scripts=$(dirname "$0")

# Prints a toolkit's folder, in the layout that cust's build looks for.
find_toolkit() {
    local nvcc root
    nvcc=$(command -v nvcc || true)
    for root in "${CUDA_LIBRARY_PATH:-}" "${CUDA_PATH:-}" "${CUDA_HOME:-}" "${nvcc%/bin/nvcc}" \
        /usr/local/cuda /opt/cuda "${nvcc:+/usr/lib/cuda}"; do
        if [ -n "$root" ] && [ "$root" != /usr ] && { [ -d "$root/lib64" ] || [ -d "$root/targets" ]; }; then
            echo "$root"
            return
        fi
    done
}

"$scripts/setup.sh" netcdf
toolkit=$(find_toolkit)
if [ -z "${NCFEED_CUDA:-}" ] && nvidia-smi --list-gpus >/dev/null 2>&1; then
    if [ -n "$toolkit" ]; then
        NCFEED_CUDA=1
    else
        echo "note: there is a GPU but no CUDA toolkit, so this builds for the host only" >&2
    fi
fi

features=()
if [ "${NCFEED_CUDA:-0}" = 1 ]; then
    "$scripts/setup.sh" program g++
    export CUDA_LIBRARY_PATH=$toolkit
    features=(--features cuda)
fi
exec cargo "$1" --locked "${features[@]}" "${@:2}"
