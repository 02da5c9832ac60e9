#!/usr/bin/env bash
# Runs the examples that work on either back end, and checks what they print.
#
#   scripts/examples.sh FOLDER_OF_BINARIES FOLDER_FOR_OUTPUT
set -euo pipefail
cd "$(dirname "$0")/.."

. scripts/expect.sh

# NumPy's masked mean of the same files has this greatest value.
expect 'greatest 304.0302 at lev 1000, lat 12, lon -58.125' "$1/climatology"
# The kernel and the host's tracer must agree on it.
expect 'of mean brightness 12.5' "$1/raymarch" "$2/raymarch.gif" 'data/storm/*080[34].nc4'
# NumPy has these figures too. Two members share a device, since there may be only one.
expect 'each gives the product 78643153' "$1/transfer_strategies" 20
expect 'T over 29 steps: from 229.4375 to 304.8750, mean 277.9397' "$1/multi_gpu"
expect 'T over 29 steps: from 229.4375 to 304.8750, mean 277.9397' "$1/multi_gpu" data/storm T auto auto
