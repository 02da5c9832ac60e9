#!/usr/bin/env bash
# Runs the fuzz targets in fuzz/targets, one after another, under AddressSanitizer.
#
#   scripts/fuzz.sh SECONDS [TARGET...]   each for so long; all of them by default
#   scripts/fuzz.sh check                 only rustfmt and clippy, on the stable toolchain
#
# A run needs a nightly toolchain and cargo-fuzz, and installs clang and zstd. What it learns is kept in
# fuzz/corpus for the next run. An input that fails is written to fuzz/artifacts.
set -euo pipefail
cd "$(dirname "$0")/.."
seconds=${1:?usage: $0 SECONDS [TARGET...] | check}
shift

# So that the library's dependencies have the versions that it is released with.
cp Cargo.lock fuzz/
if [ "$seconds" = check ]; then
    cargo fmt --manifest-path fuzz/Cargo.toml --check
    exec cargo clippy --manifest-path fuzz/Cargo.toml -- -D warnings
fi

# Writes a seed for each line of its input, after bytes that the target takes for its options.
# A line may hold printf's escapes.
lines() {
    local count=0 line
    while read -r line; do
        printf '%*s%b' "$2" '' "$line" >"$1/line$count"
        count=$((count + 1))
    done
}

seed() {
    local file
    case $1 in
    classic) for file in data/packed/*; do head -c 1536 "$file" >"$2/${file##*/}"; done ;;
    hdf5) cp tests/fixtures/{*.nc,*.h5,tangled/*} data/storm/*0804.nc4 "$2" ;;
    series) cp tests/fixtures/{series.v1,series_v?/*.bin} "$2" ;;
    index) cp tests/fixtures/index_v1/*.ncfeed "$2" ;;
    zarr) lines "$2" 0 <fuzz/seeds/zarr.txt ;;
    blosc | filters | inflate | lz4)
        for file in data/packed/* tests/fixtures/*.*; do tail -c 4000 "$file" >"$2/${file##*/}"; done
        ;;
    zstd)
        # Every fourth value of the first byte takes the rest for frames. Any other compresses it.
        for file in data/packed/* tests/fixtures/*.*; do
            { printf '\2\0\10\1...' && tail -c 4000 "$file"; } >"$2/${file##*/}"
            { printf '\0\0.....' && tail -c 4000 "$file" | zstd --no-check --stream-size="$(tail -c 4000 "$file" | wc -c)"; } >"$2/${file##*/}.zst"
        done
        ;;
    time) grep -ohP '"\K[^"]*( since | as %|\d-\d)[^"]*' src/dataset/cf/time/*.rs | lines "$2" 9 ;;
    ranges) printf '%s\n' 0:24:6 -3: ::2 250:3.1e2 1.5GiB 0-7,16 | lines "$2" 17 ;;
    position)
        {
            echo ncfeed-position/1 {epoch,passed,reversed,world_size,series,windows,shuffle}=1
            echo ncfeed-position/2 {epoch,passed,reversed,world_size,series,windows,shuffle}=1 \
                {count,steps,content,batch,equal}=1 after=2:1
        } | lines "$2" 0
        ;;
    esac
}

[ $# -gt 0 ] || set -- fuzz/targets/*.rs
scripts/setup.sh program clang
scripts/setup.sh program zstd
# libnetcdf keeps what it allocates for a file that it refuses.
export ASAN_OPTIONS=detect_leaks=0
failed=0
for target in "$@"; do
    target=$(basename "$target" .rs)
    mkdir -p "fuzz/corpus/$target"
    seed "$target" "fuzz/corpus/$target"
    cargo +nightly fuzz run --features engine --codegen-units 16 "$target" -- \
        -max_total_time="$seconds" -timeout=20 -print_final_stats=1 -verbosity=0 || failed=1
done
exit $failed
