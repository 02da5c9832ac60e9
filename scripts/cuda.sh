#!/usr/bin/env bash
# Prints the folder of the CUDA toolkit to build with, or nothing for a build without CUDA.
# CUDA is used wherever there is a toolkit. NCFEED_CUDA=0 refuses it, and NCFEED_CUDA=1 requires it.
set -euo pipefail

# build.rs looks in the same places, in the same order.
find_nvcc() {
    local roots root
    if [ -n "${NVCC:-}" ]; then
        command -v "$NVCC"
        return
    fi
    IFS=: read -ra roots <<<"${CUDA_LIBRARY_PATH:-}:${CUDA_PATH:-}:${CUDA_HOME:-}:${CUDA_ROOT:-}"
    for root in "${roots[@]}" /usr/local/cuda /opt/cuda; do
        if [ -n "$root" ] && [ -f "$root/bin/nvcc" ]; then
            echo "$root/bin/nvcc"
            return
        fi
    done
    command -v nvcc
}

case "${NCFEED_CUDA:-}" in
0) ;;
1 | "")
    if nvcc=$(find_nvcc); then
        dirname "$(dirname "$nvcc")"
    elif [ "${NCFEED_CUDA:-}" = 1 ]; then
        echo "error: NCFEED_CUDA=1, but there is no CUDA toolkit; set CUDA_HOME to one" >&2
        exit 1
    fi
    ;;
*)
    echo "error: NCFEED_CUDA must be 0 or 1, not $NCFEED_CUDA" >&2
    exit 2
    ;;
esac
