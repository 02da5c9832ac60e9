#!/usr/bin/env bash
# Tests an installed library through pkg-config and CMake: bindings/c/tests/run.sh PREFIX [host|gpu]
#
# `host`, the default, needs libnetcdf. `gpu` needs nvcc and a GPU, and by default runs where they are.
set -euo pipefail
prefix=$(realpath "$1") part=${2:-}
cd "$(dirname "$0")/../../.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export PKG_CONFIG_PATH=$prefix/lib/pkgconfig:${PKG_CONFIG_PATH:-}
export LD_LIBRARY_PATH=$prefix/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
header=$prefix/include/ncfeed.h

. scripts/expect.sh

cmake -S bindings/c/examples -B "$work" -DCMAKE_PREFIX_PATH="$prefix" --log-level=WARNING >/dev/null
cmake --build "$work" >/dev/null
# netCDF4-python reads this value there.
expect '2020-08-04T13:30:00 6.1855' "$work/play" 'data/storm/*0804.nc4' U

if [ "$part" != gpu ]; then
    # It exports what the header declares, and nothing of its libnetcdf.
    diff <(nm -D --defined-only "$prefix/lib/libncfeed.so" | cut -d' ' -f3 | sort) \
        <(cc -E -P "$header" | grep -o 'ncfeed_[a-z_]*(' | tr -d '(' | sort)
    cc -std=c99 -pedantic -Wall -Wextra -Werror -fsyntax-only -x c "$header"
    read -ra flags <<<"$(pkg-config --cflags --libs ncfeed netcdf)"
    # The sanitizer's runtime cannot cope with widely randomised addresses, hence -no-pie.
    # The search for leaks cannot run where ptrace is forbidden.
    if ! cc -fsanitize=address -no-pie -x c - -o "$work/probe" <<<'int main(void) { return 0; }' ||
        ! "$work/probe" 2>/dev/null; then
        echo "note: leaks cannot be looked for on this machine"
        export ASAN_OPTIONS=detect_leaks=0
    fi
    for test in api graphics; do
        cc -std=gnu11 -g -Wall -Wextra -Werror -fsanitize=address,undefined -fno-sanitize-recover=all \
            -no-pie -pthread -DPACKAGE_VERSION="\"$(pkg-config --modversion ncfeed)\"" \
            "bindings/c/tests/$test.c" -o "$work/$test" "${flags[@]}" -lm
        "$work/$test"
    done
    c++ -std=c++17 -pedantic -g -Wall -Wextra -Werror -fsanitize=address,undefined -fno-sanitize-recover=all \
        -no-pie bindings/c/tests/owners.cpp -o "$work/owners" "${flags[@]}"
    "$work/owners"
fi

if [ "$part" = gpu ] || { [ -z "$part" ] && [ -x "$work/double_buffer" ] && nvidia-smi -L >/dev/null 2>&1; }; then
    # NumPy has this mean too.
    expect 'T over 4 files: mean 277.9397' "$work/double_buffer"
    for test in streams textures; do
        nvcc -std=c++17 -arch=native -I"$prefix/include" -L"$prefix/lib" -lncfeed \
            "bindings/c/tests/$test.cu" -o "$work/$test"
        "$work/$test"
    done
fi
