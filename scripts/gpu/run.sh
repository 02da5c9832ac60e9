#!/usr/bin/env bash
# Tests, sanitizes and benchmarks the binaries of scripts/gpu/pack.sh on a GPU.
#
#   scripts/gpu/run.sh [test] [endure] [python] [c] [graphics] [sanitize] [racecheck] [corpus] [conformance] [bench] [-- OPTIONS OF THE BENCHMARK]
#
# With no stage named, all run. The benchmark and the Python tests need netCDF4 and more; what
# scripts/gpu/peers.sh has downloaded is unpacked for them. Corpus and conformance need
# gpu-kit/suite.tar.xz, which pack.sh makes where NCFEED_SUITE is set. Everything is unpacked and written under $WORK.
#
# To take real values along, first run `benches/real_values.py pack gpu-kit/values.npz FILE:VARIABLE...`
# where the files are. Then give the benchmark `--real gpu-kit/values.npz`.
set -uo pipefail
cd "$(dirname "$0")/../.." || exit

stages=()
while [ $# -gt 0 ] && [ "$1" != -- ]; do
    stages+=("$1")
    shift
done
shift
[ ${#stages[@]} -gt 0 ] || stages=(test endure python c graphics sanitize racecheck corpus conformance bench)

. scripts/gpu/unpack.sh

stage_test() {
    # This test counts the free memory of the whole GPU, which the command's tests change as they run.
    local alone=cache::cuda::a_full_device
    integration --quiet --skip shim:: --skip soak::cuda --skip $alone && integration --quiet $alone &&
        PYTHON=python3 integration --quiet --ignored random_stores::on_a_gpu &&
        double_buffer && scripts/examples.sh "$WORK/bin" "$WORK"
}

# One at a time, because the soak counts the free memory of the whole GPU.
stage_endure() {
    NCFEED_OWNS_GPU=1 NCFEED_OPERATIONS=${NCFEED_OPERATIONS:-1000000} \
        integration --nocapture --test-threads 1 stress::cuda soak::cuda
}

stage_python() {
    NCFEED_TEST_GPU=1 python3 -m pytest --quiet --tb=short --durations=3
}

stage_c() {
    bindings/c/tests/run.sh "$WORK/bin/c" gpu
}

# It needs the loaders of Vulkan and EGL, and uses Vulkan's validation layer if that is installed.
stage_graphics() {
    graphics --nocapture --test-threads 1 --skip the_command_writes
}

stage_sanitize() {
    # Some tests ask for more memory than there is, which memcheck counts as an error of the API.
    # Under it, the calls that the `_while_busy` tests make wait for the stream which they hold up.
    local memcheck=(compute-sanitizer --error-exitcode 1 --leak-check full --report-api-errors no)
    compute-sanitizer --error-exitcode 1 --report-api-errors no \
        integration --quiet --test-threads 1 --skip north_is_up --skip _while_busy --skip command:: --skip endurance:: \
        --skip host:: cuda:: cust_interop:: &&
        "${memcheck[@]}" double_buffer &&
        "${memcheck[@]}" climatology &&
        "${memcheck[@]}" transfer_strategies 40 &&
        "${memcheck[@]}" multi_gpu data/storm T cuda:0 cuda:0 &&
        "${memcheck[@]}" raymarch "$WORK/raymarch.gif" &&
        "${memcheck[@]}" ncfeed render data/storm --var T --out "$WORK/storm.gif" &&
        "${memcheck[@]}" ncfeed export data/packed --dtype f16 --out "$WORK/packed.npy"
}

# Under racecheck, the large chunks of `inflate::parts` take longer than that test waits.
stage_racecheck() {
    compute-sanitizer --error-exitcode 1 --tool racecheck \
        integration --quiet --test-threads 1 --skip inflate::parts \
        reduce::cuda statistics::values::cuda inflate::kernel::cuda cuda::a_damaged_chunk \
        lz4::cuda zstd::cuda zarr::blosc::cuda
}

unpack_suite() {
    mkdir -p "$WORK/suite" && tar -C "$WORK/suite" -xf gpu-kit/suite.tar.xz
}

stage_corpus() {
    unpack_suite && NCFEED_SUITE=$WORK/suite integration --ignored --nocapture inflate::corpus::on_a_gpu zstd::corpus::on_a_gpu
}

stage_conformance() {
    unpack_suite && JOBS=12 scripts/conformance.sh "$WORK/suite" "$NCFEED_BIN" --device cuda:0 &&
        scripts/conformance-zarr.sh "$WORK/suite" "$NCFEED_BIN" --device cuda:0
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
    endure) stage_endure ;;
    python) stage_python ;;
    c) stage_c ;;
    graphics) stage_graphics ;;
    sanitize) stage_sanitize ;;
    racecheck) stage_racecheck ;;
    corpus) stage_corpus ;;
    conformance) stage_conformance ;;
    bench) stage_bench "$@" ;;
    *) echo "there is no such stage" && false ;;
    esac || verdict=FAILED failed=1
    echo "== $stage $verdict in $((SECONDS - start)) s"
done
exit $failed
