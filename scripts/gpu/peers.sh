#!/usr/bin/env bash
# Downloads the peers of the benchmark and of the Python tests into gpu-kit/, for an x86-64 GPU machine
# without a network. scripts/gpu/run.sh unpacks them there.
#
#   scripts/gpu/peers.sh [local] [remote] [zarr] [nvcomp]
#
# With no group named, all are packed. netCDF4, which writes the series, is always packed.
#
#   local    hidefix, and what the Python tests need
#   remote   s3fs, h5netcdf, VirtualiZarr and obstore, with zarr-python
#   zarr     zarr-python
#   nvcomp   NVIDIA's library of decompressors
#
# The machine must have Python 3.12, CUDA 13, PyTorch, CuPy, JAX, h5py, xarray, TensorStore, pytest,
# pytest-timeout, and these of the packages' needs: aiohttp, certifi, click, cloudpickle, Jinja2, msgpack,
# packaging, psutil, PyYAML, sortedcontainers, toolz, urllib3 and wrapt.
set -euo pipefail
cd "$(dirname "$0")/../.."

staging=$(mktemp -d)
trap 'rm -rf "$staging"' EXIT
[ $# -gt 0 ] || set -- local remote nvcomp

zarr=(zarr==3.1.6 numcodecs==0.16.6 donfig google-crc32c)
packages=(netCDF4==1.7.6 cftime==1.6.7)
for group in "$@"; do
    case $group in
    local)
        packages+=(astral==3.2 hidefix==0.12.0 dask==2026.11.0 distributed==2026.11.0 partd==1.4.2)
        packages+=("${zarr[@]}" locket==1.0.0 tblib tornado zict)
        ;;
    remote)
        packages+=("${zarr[@]}" s3fs==2026.9.0 fsspec==2026.9.0 aiobotocore==3.11.0 botocore==1.44.23)
        packages+=(aioitertools jmespath h5netcdf==1.9.0 virtualizarr==2.5.1 obstore==0.12.1 obspec)
        packages+=(obspec-utils==0.9.0 ujson universal-pathlib pathlib-abc)
        ;;
    zarr) packages+=("${zarr[@]}") ;;
    nvcomp) packages+=(nvidia-libnvcomp-cu13==6.0.0.12) ;;
    *) echo "there is no group $group" >&2 && exit 2 ;;
    esac
done

python3 -m pip install --quiet --disable-pip-version-check --no-deps --no-compile --only-binary=:all: \
    --python-version 3.12 --implementation cp \
    --platform manylinux_2_28_x86_64 --platform manylinux2014_x86_64 --target "$staging" "${packages[@]}"

# Most of botocore describes other services than S3, and nvCOMP's command is not used.
find "$staging" -path '*/botocore/data/*' -maxdepth 3 -type d ! -name s3 -exec rm -r {} +
rm -rf "$staging/nvidia/libnvcomp/bin"
mkdir -p gpu-kit
tar -C "$staging" -cf - . | xz --x86 --lzma2=preset="${XZ_PRESET:-6}",dict=32MiB >gpu-kit/peers.tar.xz
wc -c gpu-kit/peers.tar.xz
