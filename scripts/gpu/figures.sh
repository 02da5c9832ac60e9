#!/usr/bin/env bash
# Measures the figures of docs/performance.md, with the binaries of scripts/gpu/pack.sh.
#
#   scripts/gpu/figures.sh FIELDS.npz [write] [netcdf] [zarr] [remote] [training] [analysis] [viewer] [kernels] [runtime] [opening]
#
# With no section named, all are measured, which takes about 15 minutes. `write` only writes the series,
# so it may run beside other work. FIELDS.npz has the real fields cesm, wrf, merra2, nemo and cloud, as
# `benches/real_values.py pack` writes them. The peers are those of scripts/gpu/peers.sh, and CDO if $CDO names it.
# shellcheck disable=SC2317 # The sections are called by name.
set -uo pipefail
fields=$(realpath "$1")
shift
cd "$(dirname "$0")/../.." || exit
[ $# -gt 0 ] || set -- netcdf zarr remote training analysis viewer kernels runtime opening
. scripts/gpu/unpack.sh

series=$WORK/series
netcdf=(era5:cesm era5:wrf cds:cloud merra2:merra2 cmip6-unshuffled:cesm coarse:cesm raw:cesm)
zarr=(zarr-surface:wrf zarr-37-levels:cloud zarr-zstd:joined zarr-sharded:joined)

throughput() {
    command throughput --bench --device "${DEVICE:-cuda:0}" --dir "$series" --scale "${SCALE:-0.5}" \
        --real "$fields" --real "joined=$fields" --runs 3 --seconds 0.5 "$@"
}

section_write() {
    throughput --parts write "${netcdf[@]}" "${zarr[@]}" &&
        python3 benches/training.py "$series/training" "$fields" --parts ''
}

section_netcdf() {
    throughput --parts defaults "${netcdf[@]}"
}

section_zarr() {
    throughput --parts zarr "${zarr[@]}"
}

section_remote() {
    throughput --parts remote era5:cesm merra2:merra2
}

section_training() {
    python3 benches/training.py "$series/training" "$fields" --seconds 1
}

section_analysis() {
    python3 benches/means.py "$series" --values "$fields" ${CDO:+--cdo "$CDO"} &&
        python3 benches/xarray_engine.py "$series" --values "$fields"
}

section_viewer() {
    throughput --parts seeks,switches merra2:merra2 era5:cesm &&
        ncfeed-viewer "$series"/merra2.merra2* --var v --measure --memory 1024
}

section_kernels() {
    throughput --parts kernels,choices merra2:merra2 era5:cesm &&
        throughput --parts codec-kernels zarr-surface:wrf zarr-zstd:joined
}

section_runtime() {
    throughput --parts folds
}

section_opening() {
    throughput --parts open
}

# A section also fails if a figure is below one of the benchmark's own thresholds.
failed=0
for section in "$@"; do
    echo "== $section"
    start=$SECONDS
    "section_$section" || failed=1
    echo "== $section took $((SECONDS - start)) s"
done
exit $failed
