#!/usr/bin/env bash
# Fails if a program or a library links libcuda, or imports or exports one of its functions.
# A build without CUDA fails too, since it would prove nothing.
#
#   scripts/check-links.sh FILE...
set -euo pipefail

for file in "$@"; do
    dynamic=$(readelf --wide --dynamic --dyn-syms "$file")
    if grep -E 'libcuda| cu[A-Z]' <<<"$dynamic"; then
        echo "error: $file must load the driver at run time, but links it" >&2
        exit 1
    fi
    if ! grep -qF libcuda.so.1 "$file"; then
        echo "error: $file was built without CUDA" >&2
        exit 1
    fi
done
