#!/usr/bin/env bash
# Builds what scripts/gpu/run.sh and figures.sh need into gpu-kit/, for a GPU machine that has no Rust and no
# libnetcdf. This machine needs a CUDA toolkit, CMake 3.26 and Python with pip, but no GPU.
set -euo pipefail
cd "$(dirname "$0")/../.."

staging=$(mktemp -d)
trap 'rm -rf "$staging"' EXIT
cargo build --release --locked --package ncfeed --package ncfeed-viewer --features cuda,static \
    --message-format json-render-diagnostics --bins --test integration --test graphics --examples --bench throughput |
    sed -n 's/.*"executable":"\([^"]*\)".*/\1/p' |
    while read -r binary; do
        name=$(basename "$binary")
        strip -o "$staging/${name%-????????????????}" "$binary"
    done
cargo build --release --locked --package ncfeed-c --features cuda,static
bindings/c/install.sh "${CARGO_TARGET_DIR:-target}/release" "$staging/c"
strip "$staging/c/lib/libncfeed.so.0"
# The Python tests run the kernels of the compiler from PyPI, and the other tests run nvcc's.
NCFEED_CUDA=1 python3 -m pip install --quiet --no-deps --no-compile --config-settings cuda-compiler=pypi \
    --target "$staging/python" .

mkdir -p gpu-kit
# Each binary has its own libnetcdf, which a dictionary this large stores only once.
tar -C "$staging" -cf - . | xz --threads=1 --lzma2=preset=1,dict=64MiB >gpu-kit/binaries.tar.xz
if [ -n "${NCFEED_SUITE:-}" ]; then
    tar -C "$NCFEED_SUITE" -cf - conformance corpus zarr | xz -3 >gpu-kit/suite.tar.xz
fi
