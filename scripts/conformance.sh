#!/usr/bin/env bash
# Holds the command against netCDF4-python, on written cases and on real files.
#
#   scripts/conformance.sh SUITE NCFEED [FLAG...]
#
# SUITE holds conformance/{check,cases,ordinary}.py and corpus/. It is not part of the repository, because
# the corpus is other people's data. FLAGs go to every call. PYTHON needs netCDF4 and h5py.
# JOBS splits the corpus among processes: on a GPU, most of each call goes to opening the device.
set -euo pipefail
suite=$1 ncfeed=$2
shift 2

parts=$(mktemp -d)
trap 'rm -rf "$parts"' EXIT
count=0
for source in "$suite"/corpus/*/; do
    part=$parts/$((count++ % ${JOBS:-1}))
    mkdir -p "$part" && cp -r --no-preserve=mode "${source%/}" "$part"
done

export PYTHONDONTWRITEBYTECODE=1
check=("${PYTHON:-python3}" "$suite/conformance/check.py" "$ncfeed")
checks=()
for cases in cases ordinary; do
    "${check[@]}" cases "$suite/conformance/$cases.py" "$@" &
    checks+=($!)
done
for part in "$parts"/*; do
    "${check[@]}" files "$part" "$@" &
    checks+=($!)
done
failed=0
for process in "${checks[@]}"; do
    wait "$process" || failed=1
done
exit $failed
