# shellcheck shell=bash
# Sourced from the repository's root: unpacks gpu-kit/ under $WORK, and puts its programs and packages on the paths.

WORK=${WORK:-/tmp/ncfeed-gpu}
mkdir -p "$WORK/bin" && tar -C "$WORK/bin" -xf gpu-kit/binaries.tar.xz || exit
if [ -f gpu-kit/peers.tar.xz ]; then
    mkdir -p "$WORK/python" && tar -C "$WORK/python" -xf gpu-kit/peers.tar.xz || exit
fi
nvcomp=$WORK/python/nvidia/libnvcomp/lib64/libnvcomp.so.6
[ ! -f "$nvcomp" ] || export NVCOMP_LIBRARY=$nvcomp
export PATH="$WORK/bin:$PATH" PYTHONPATH="$WORK/bin/python:$WORK/python" NCFEED_BIN="$WORK/bin/ncfeed"
export HDF5_USE_FILE_LOCKING=FALSE
