#!/usr/bin/env bash
# Downloads the peers of benches/peers.py and of the Python tests into gpu-kit/, for an x86-64 GPU
# machine without a network. It must have Python 3.12, CUDA 13, PyTorch, CuPy, JAX, h5py, xarray,
# pytest, pytest-timeout, certifi, and these of dask's needs: click, cloudpickle, fsspec, Jinja2,
# msgpack, packaging, psutil, PyYAML, sortedcontainers, toolz and urllib3.
# scripts/gpu/run.sh installs them from gpu-kit/wheels and gpu-kit/nvcomp.
set -euo pipefail
cd "$(dirname "$0")/../.."

staging=$(mktemp -d)
trap 'rm -rf "$staging"' EXIT

download() {
    python3 -m pip download --quiet --disable-pip-version-check --no-deps --only-binary=:all: \
        --python-version 3.12 --implementation cp \
        --platform manylinux_2_28_x86_64 --platform manylinux2014_x86_64 --dest "$@"
}

download "$staging/wheels" netCDF4==1.7.6 cftime==1.6.7 astral==3.2 hidefix==0.12.0 \
    dask==2026.11.0 distributed==2026.11.0 partd==1.4.2 locket==1.0.0 tblib tornado zict
download "$staging" nvidia-libnvcomp-cu13==6.0.0.12

python3 -m zipfile --extract "$staging"/nvidia_libnvcomp*.whl "$staging"
mkdir "$staging/nvcomp"
xz --x86 --lzma2=preset=9e,dict=32MiB <"$staging/nvidia/libnvcomp/lib64/libnvcomp.so.6" \
    >"$staging/nvcomp/libnvcomp.so.6.xz"

mkdir -p gpu-kit
rm -rf gpu-kit/wheels gpu-kit/nvcomp
mv "$staging/wheels" "$staging/nvcomp" gpu-kit
wc -c gpu-kit/wheels/* gpu-kit/nvcomp/*
