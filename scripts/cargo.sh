#!/usr/bin/env bash
# Runs a cargo subcommand with libnetcdf installed, and with the `cuda` feature where
# scripts/cuda.sh says so.
set -euo pipefail
scripts=$(dirname "$0")

[[ " $* " == *" static "* ]] || "$scripts/setup.sh" netcdf
nvcc=$("$scripts/cuda.sh" --nvcc)
features=()
if [ -n "$nvcc" ]; then
    "$scripts/setup.sh" program g++
    features=(--features cuda)
elif [ -z "${NCFEED_CUDA:-}" ]; then
    echo "note: no CUDA toolkit was found, so this build cannot use a GPU; CUDA_HOME names one" >&2
fi
exec cargo "$1" --locked "${features[@]}" "${@:2}"
