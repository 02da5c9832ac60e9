#!/usr/bin/env bash
# Holds the command against zarr-python and xarray, and reads HDF5's filters with no plugin.
#
#   scripts/conformance-zarr.sh SUITE NCFEED [FLAG...]
#
# SUITE is that of scripts/conformance.sh, with conformance/{stores,filters}.py and real stores in zarr/.
# FLAGs go to every call. PYTHON needs netCDF4, h5py, xarray and zarr.
set -euo pipefail
suite=$1 ncfeed=$2
shift 2

export PYTHONDONTWRITEBYTECODE=1
python=${PYTHON:-python3}
"$python" "$suite/conformance/stores.py" "$ncfeed" stores "$suite/zarr" "$@"
"$python" "$suite/conformance/stores.py" "$ncfeed" rewritten "$suite/corpus" "$@"
"$python" "$suite/conformance/check.py" "$ncfeed" cases "$suite/conformance/filters.py" "$@"
