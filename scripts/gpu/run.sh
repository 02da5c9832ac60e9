#!/usr/bin/env bash
# Tests, sanitizes and benchmarks the binaries of scripts/gpu/pack.sh on a GPU.
#
#   scripts/gpu/run.sh [test] [sanitize] [conformance] [bench] [-- OPTIONS OF THE BENCHMARK]
#
# With no stage named, all run. The benchmark needs Python with numpy and netCDF4; wheels in
# gpu-kit/wheels are installed for it. Conformance needs gpu-kit/suite.tar.xz, which pack.sh makes
# where NCFEED_SUITE is set. Everything is unpacked and written under $WORK.
set -uo pipefail
cd "$(dirname "$0")/../.." || exit

WORK=${WORK:-/tmp/ncfeed-gpu}
stages=()
while [ $# -gt 0 ] && [ "$1" != -- ]; do
    stages+=("$1")
    shift
done
shift
[ ${#stages[@]} -gt 0 ] || stages=(test sanitize conformance bench)

mkdir -p "$WORK/bin" && tar -C "$WORK/bin" -xzf gpu-kit/binaries.tar.gz || exit
if [ -d gpu-kit/wheels ] && [ ! -d "$WORK/python" ]; then
    python3 -m pip install -q --no-index --no-deps --target "$WORK/python" gpu-kit/wheels/*.whl || exit
fi
export PATH="$WORK/bin:$PATH" PYTHONPATH="$WORK/python" NCFEED_BIN="$WORK/bin/ncfeed"
export HDF5_USE_FILE_LOCKING=FALSE

stage_test() {
    integration --quiet && double_buffer && scripts/examples.sh "$WORK/bin" "$WORK"
}

stage_sanitize() {
    # Some tests ask for more memory than there is, which memcheck counts as an error of the API.
    # Under it, the calls that the `_while_busy` tests make wait for the stream which they hold up.
    local memcheck=(compute-sanitizer --error-exitcode 1 --leak-check full --report-api-errors no)
    compute-sanitizer --error-exitcode 1 --report-api-errors no \
        integration --quiet --test-threads 1 --skip north_is_up --skip _while_busy --skip command:: --skip host:: cuda:: cust_interop:: &&
        "${memcheck[@]}" double_buffer &&
        "${memcheck[@]}" climatology &&
        "${memcheck[@]}" transfer_strategies 40 &&
        "${memcheck[@]}" multi_gpu data/storm T cuda:0 cuda:0 &&
        "${memcheck[@]}" raymarch "$WORK/raymarch.gif" &&
        "${memcheck[@]}" ncfeed render data/storm --var T --out "$WORK/storm.gif" &&
        "${memcheck[@]}" ncfeed export data/packed --dtype f16 --out "$WORK/packed.npy" &&
        compute-sanitizer --error-exitcode 1 --tool racecheck integration --quiet reduce::cuda
}

stage_conformance() {
    mkdir -p "$WORK/suite" && tar -C "$WORK/suite" -xf gpu-kit/suite.tar.xz &&
        JOBS=12 scripts/conformance.sh "$WORK/suite" "$NCFEED_BIN" --device cuda:0
}

stage_bench() {
    throughput --bench --device cuda:0 --dir "$WORK/series" "$@"
}

nvidia-smi --query-gpu=name,driver_version,pcie.link.gen.max --format=csv,noheader
grep -m1 'model name' /proc/cpuinfo
failed=0
for stage in "${stages[@]}"; do
    echo "== $stage"
    start=$SECONDS
    verdict=passed
    case $stage in
    test) stage_test ;;
    sanitize) stage_sanitize ;;
    conformance) stage_conformance ;;
    bench) stage_bench "$@" ;;
    *) echo "there is no such stage" && false ;;
    esac || verdict=FAILED failed=1
    echo "== $stage $verdict in $((SECONDS - start)) s"
done
exit $failed
