#!/usr/bin/env bash
# Checks products that were built with CUDA: none links the driver, and the command says what it
# finds with no driver, with the toolkit's stub and with a mock. It needs no GPU.
#
#   tests/driver/run.sh TOOLKIT COMMAND [LIBRARY...]
set -euo pipefail
toolkit=$(realpath "$1") command=$(realpath "$2")
scripts=$(dirname "$0")/../../scripts
"$scripts/check-links.sh" "${@:2}"
cd "$scripts/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

mkdir "$work"/{unloadable,stub,mock}
# An empty file fails to load as a missing one does, and also hides any real driver.
touch "$work/unloadable/libcuda.so.1"
ln -s "$(find -L "$toolkit" -path '*/stubs/libcuda.so' -print -quit)" "$work/stub/libcuda.so.1"
cc -shared -fPIC -Wall -Werror tests/driver/mock.c -o "$work/mock/libcuda.so.1"

# check DRIVER STATUS PATTERN ARGUMENTS...: the command exits with STATUS, and prints PATTERN.
check() {
    local status=0 said
    said=$(LD_LIBRARY_PATH=$work/$1 RUST_LOG=ncfeed=info "$command" "${@:4}" 2>&1) || status=$?
    # shellcheck disable=SC2053 # It is a pattern.
    if [[ $status != "$2" || $said != *$3* ]]; then
        echo "error: with the $1 driver, ncfeed ${*:4} should exit with $2 and say '$3', but exits with $status: $said" >&2
        return 1
    fi
}
stats=(stats data/packed --steps :1)

check unloadable 0 'CUDA kernels: sm_*GPU: no NVIDIA driver was found (*libcuda.so.1' --version
check unloadable 0 'using the host back end: no NVIDIA driver' "${stats[@]}"
check unloadable 1 'error: cuda:0 is not available*no NVIDIA driver' "${stats[@]}" --device cuda:0

check stub 0 "GPU: libcuda is the toolkit's stub" --version
check stub 0 'warning: using the host back end*stub' "${stats[@]}"
check stub 1 'error: cuda:0 is not available*stub' "${stats[@]}" --device cuda:0

MOCK_STATUS=0 check mock 0 'driver: supports CUDA 12.4?cuda:0: Mock 10?cuda:1: Mock 11' --version
MOCK_STATUS=0 check mock 1 'lacks cuDevicePrimaryCtxRetain*error: *update the driver' "${stats[@]}"
MOCK_STATUS=100 check mock 0 'warning: using the host back end: the driver sees no GPU' "${stats[@]}"
MOCK_STATUS=803 check mock 1 'error: *different versions*choose the device ?host' "${stats[@]}"

# No linker checks these names. The stub has every function of a real driver.
declared=$(grep -rhoP 'pub fn \Kcu[A-Z]\w+' src/device/cuda | sort)
unknown=$(comm -23 - <(nm -D --defined-only "$work/stub/libcuda.so.1" | cut -d' ' -f3 | sort) <<<"$declared")
if [ -n "$unknown" ]; then
    echo "error: the driver has no $unknown" >&2
    exit 1
fi
echo "the command runs with any driver or none"
