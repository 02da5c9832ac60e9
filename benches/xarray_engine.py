"""Time the xarray engine beside open_mfdataset: python benches/xarray_engine.py OUT [--values V].

It writes its series into OUT unless they are there, and needs no GPU. All options are the defaults,
files are read from the page cache, and each pair of datasets is checked to be equal.

  open   1,000 small synthetic files of five variables, whose times each have their own origin
  load   benches/workloads.py's `era5`: deflated and shuffled float32, a chunk for each step
  read   one value of a small chunk through `series.read`, in files chosen at random

--values is a source of benches/real_values.py, whose first field fills the series that is loaded.
Without it the values are synthetic. Needs ncfeed, xarray, dask, netCDF4 and cftime.
"""

import argparse
import math
import multiprocessing
import os
import statistics
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import real_values
import workloads
import xarray
from numpy.typing import NDArray

import ncfeed

LAYOUT = "era5"
SMALL_GRID = {"lat": 46, "lon": 72}
SMALL_VARIABLES = ["T", "U", "V", "Q", "PS"]
FILL = 1e15
OWN_PASSES = 3
READS = 1000


def write_small_file(folder: Path, day: int) -> None:
    date = np.datetime64("2000-01-01") + np.timedelta64(day, "D")
    with netCDF4.Dataset(folder / f"synthetic.{date}.nc4", "w") as file:
        file.createDimension("time", None)
        file.createVariable("time", "i4", "time")[:] = [30]
        file["time"].units = f"minutes since {date} 00:00:00"
        for name, size in SMALL_GRID.items():
            file.createDimension(name, size)
            file.createVariable(name, "f8", name)[:] = np.arange(size)
        for name in SMALL_VARIABLES:
            dimensions = ("time", *SMALL_GRID)
            variable = file.createVariable(name, "f4", dimensions, zlib=True, fill_value=FILL)
            variable.setncatts({"units": "1", "long_name": f"synthetic {name}"})
            variable[0] = day


def write_large_file(field: NDArray[np.float32] | None, folder: Path, index: int) -> None:
    workloads.write(folder, LAYOUT, index, field)


def written(folder: Path, count: int, write_file: Callable[[Path, int], None]) -> Path:
    """A series gets its name only when it is whole."""
    if not folder.exists():
        partial_folder = folder.with_name(f".{folder.name}")
        partial_folder.mkdir(parents=True, exist_ok=True)
        with multiprocessing.get_context("fork").Pool(len(os.sched_getaffinity(0))) as pool:
            pool.map(partial(write_file, partial_folder), range(count))
        partial_folder.rename(folder)
    return folder


def timed(work: Callable[[], Any], passes: int = 1) -> tuple[float, Any]:
    """The median of the passes' seconds, and the last result."""
    seconds = []
    for _ in range(passes):
        result = None  # Freeing the last result is no part of a pass.
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), result


def open_ours(folder: Path, **keywords: Any) -> xarray.Dataset:
    return xarray.open_dataset(folder, engine="ncfeed", **keywords)


def open_theirs(folder: Path) -> xarray.Dataset:
    return xarray.open_mfdataset(sorted(folder.iterdir()))


def compare_opening(folder: Path) -> None:
    files = sorted(folder.iterdir())
    # Both import and look up much on their first use.
    xarray.open_mfdataset(files[:2]).close()
    open_ours(files[0])
    our_seconds, ours = timed(lambda: open_ours(folder), OWN_PASSES)
    their_seconds, theirs = timed(lambda: open_theirs(folder))
    ends = {"time": [0, -1]}
    xarray.testing.assert_identical(ours["time"], theirs["time"])
    xarray.testing.assert_identical(ours.isel(ends), theirs.isel(ends))
    theirs.close()
    print(f"open {len(files)} files:")
    print(f"  open_mfdataset      {their_seconds:6.3f} s")
    ratio = their_seconds / our_seconds
    print(f"  ncfeed              {our_seconds:6.3f} s, {ratio:.1f} times as fast (target 20)")


def compare_loading(folder: Path, values: str) -> None:
    """Opening is not timed, and each pass loads a newly opened dataset."""
    with open_theirs(folder) as lazy:
        their_seconds, theirs = timed(lazy["v"].compute)
    gigabytes = theirs.nbytes / 1e9
    stored = sum(file.stat().st_size for file in folder.iterdir()) / 1e9
    print(f"load {gigabytes:.2f} GB of {values} values, deflated to {stored:.2f} GB:")
    print(f"  open_mfdataset      {gigabytes / their_seconds:6.2f} GB/s")
    cases: dict[str, dict[str, Any]] = {"ncfeed": {}, "ncfeed, chunks={}": {"chunks": {}}}
    for label, keywords in cases.items():
        opened = [open_ours(folder, **keywords)["v"] for _ in range(OWN_PASSES)]
        seconds, ours = timed(map(xarray.DataArray.compute, opened).__next__, OWN_PASSES)
        for ours_step, their_step in zip(ours.values, theirs.values, strict=True):
            if not np.array_equal(ours_step.view("u4"), their_step.view("u4")):
                np.testing.assert_array_equal(ours_step, their_step)
        target = " (target 4)" if not keywords else ""
        ratio = their_seconds / seconds
        print(f"  {label:19} {gigabytes / seconds:6.2f} GB/s, {ratio:.1f} times as fast{target}")


def measure_reads(folder: Path) -> None:
    series = ncfeed.open(folder)
    first_seconds, _ = timed(lambda: series.read("T", steps=[0]))
    days = np.random.default_rng(0).integers(len(series), size=READS).tolist()
    for label in ["first in each file", "again"]:
        seconds = []
        for day in days if label == "again" else dict.fromkeys(days):
            date = str(np.datetime64("2000-01-01") + np.timedelta64(day, "D"))
            read = partial(series.read, "T", times=date, at={"lat": [3], "lon": [5]})
            call_seconds, value = timed(read)
            assert value.item() == day
            seconds.append(call_seconds)
        median, slow = 1e3 * np.quantile(seconds, [0.5, 0.99])
        print(f"read, {label}: median {median:.3f} ms, 99th percentile {slow:.3f} ms (target 1)")
    print(f"read, the first of a variable, which checks all files: {1e3 * first_seconds:.1f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("out", type=Path)
    parser.add_argument("--values", metavar="SOURCE")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the numbers of files")
    args = parser.parse_args()
    warnings.simplefilter("ignore", FutureWarning)
    name, field = "synthetic", None
    if args.values:
        name, field = next(iter(real_values.read([args.values]).items()))
    small_count = max(2, math.ceil(1000 * args.scale))
    large_count = math.ceil(16 * args.scale)
    small = written(args.out / f"small-{small_count}", small_count, write_small_file)
    large = args.out / f"{LAYOUT}-{large_count}.{name}"
    written(large, large_count, partial(write_large_file, field))

    print(f"{len(os.sched_getaffinity(0))} cores, xarray {xarray.__version__}")
    measure_reads(small)
    compare_loading(large, name if field is None else f"real ({name})")
    compare_opening(small)


if __name__ == "__main__":
    main()
