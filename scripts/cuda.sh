#!/usr/bin/env bash
# Finds the CUDA toolkit. It prints nothing where the build is to go without CUDA.
#
#   scripts/cuda.sh          the toolkit's folder, if there is also a GPU; tests and benchmarks need both
#   scripts/cuda.sh --nvcc   the compiler, even without a GPU; the library and the command need only that
#
# NCFEED_CUDA=0 refuses CUDA, and NCFEED_CUDA=1 requires it.
set -euo pipefail

fail() {
    echo "error: $1" >&2
    exit 1
}

# build.rs looks in the same places, in the same order.
find_nvcc() {
    local roots root
    if [ -n "${NVCC:-}" ]; then
        command -v "$NVCC" || fail "NVCC names $NVCC, which is not a program"
        return
    fi
    IFS=: read -ra roots <<<"${CUDA_LIBRARY_PATH:-}:${CUDA_PATH:-}:${CUDA_HOME:-}:${CUDA_ROOT:-}"
    for root in "${roots[@]}" /usr/local/cuda /opt/cuda; do
        if [ -n "$root" ] && [ -f "$root/bin/nvcc" ]; then
            echo "$root/bin/nvcc"
            return
        fi
    done
    command -v nvcc || true
}

choice=${NCFEED_CUDA:-}
[[ $choice =~ ^[01]?$ ]] || fail "NCFEED_CUDA must be 0 or 1, not $choice"
[ "$choice" != 0 ] || exit 0

nvcc=$(find_nvcc)
if [ "${1:-}" = --nvcc ]; then
    found=$nvcc
elif [ "$choice" != 1 ] && ! nvidia-smi --list-gpus >/dev/null 2>&1; then
    exit 0
else
    found=${nvcc%/bin/nvcc}
    if [[ ${CUDA_LIBRARY_PATH:-} && -d $CUDA_LIBRARY_PATH/lib64 ]]; then
        found=$CUDA_LIBRARY_PATH
    fi
    [ -n "$found$choice" ] || echo "note: there is a GPU, but no CUDA toolkit; CUDA_HOME names one" >&2
fi
[ -n "$found" ] || [ "$choice" != 1 ] || fail "NCFEED_CUDA=1, but there is no CUDA toolkit; set CUDA_HOME to one"
[ -z "$found" ] || echo "$found"
