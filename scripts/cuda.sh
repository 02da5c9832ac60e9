#!/usr/bin/env bash
# Prints the folder of the CUDA toolkit to build with, or nothing for a build without CUDA.
# CUDA is used where there is a toolkit and a driver. NCFEED_CUDA=0 or 1 overrides that.
set -euo pipefail

# In the layout that cust's build looks for.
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

has_driver() {
    nvidia-smi --list-gpus >/dev/null 2>&1 ||
        PATH=$PATH:/sbin ldconfig --print-cache 2>/dev/null | grep 'libcuda\.so\.1 ' >/dev/null
}

toolkit=$(find_toolkit)
case "${NCFEED_CUDA:-}" in
0) ;;
1)
    if [ -z "$toolkit" ]; then
        echo "error: NCFEED_CUDA=1, but there is no CUDA toolkit; set CUDA_LIBRARY_PATH to one" >&2
        exit 1
    fi
    echo "$toolkit"
    ;;
"")
    has_driver || exit 0
    [ -n "$toolkit" ] || echo "note: there is a driver but no CUDA toolkit, so this builds for the host only" >&2
    echo "$toolkit"
    ;;
*)
    echo "error: NCFEED_CUDA must be 0 or 1, not $NCFEED_CUDA" >&2
    exit 2
    ;;
esac
