#!/usr/bin/env bash
# Runs a cargo subcommand with libnetcdf installed, and with the `cuda` feature where
# scripts/cuda.sh says so.
set -euo pipefail
scripts=$(dirname "$0")

[[ " $* " == *" static "* ]] || "$scripts/setup.sh" netcdf
toolkit=$("$scripts/cuda.sh")
features=()
if [ -n "$toolkit" ]; then
    "$scripts/setup.sh" program g++
    export CUDA_LIBRARY_PATH=$toolkit
    features=(--features cuda)
fi
exec cargo "$1" --locked "${features[@]}" "${@:2}"
