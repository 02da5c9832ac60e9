"""Time a monthly climatology: python benches/means.py OUT [--values V] [--cdo PROGRAM].

The series is benches/workloads.py's `era5`, deflated and shuffled float32, with a step for each day
of six years. It is written into OUT unless it is there. All options are the defaults, and files are
read from the page cache. Each time runs from opening the files to having the means in memory, or
for CDO in a file, and each peer's means are checked against ncfeed's.

--values is a source of benches/real_values.py, whose first field fills the series. Without it the
values are synthetic. Needs ncfeed, xarray, dask, netCDF4 and cftime.
"""

import argparse
import math
import os
import subprocess
import tempfile
import warnings
from functools import partial
from pathlib import Path

import netCDF4
import numpy as np
import real_values
import workloads
import xarray
from numpy.typing import NDArray
from xarray_engine import timed, written

import ncfeed

LAYOUT = "era5"
DAYS = 6 * 365
OWN_PASSES = 7


def write_file(field: NDArray[np.float32] | None, folder: Path, index: int) -> None:
    workloads.write(folder, LAYOUT, index, field)
    with netCDF4.Dataset(folder / f"{LAYOUT}_{index:03}.nc", "a") as file:
        steps = len(file["time"])
        file["time"].units = "days since 2000-01-01"
        file["time"][:] = np.arange(index * steps, (index + 1) * steps)


def stream(folder: Path) -> str:
    """One pass, with a kernel that reads every value. Returns the device."""
    with ncfeed.open(folder).frames("v") as frames:
        reducer = ncfeed.Reducer()
        for run in frames.runs():
            reducer.start(run["v"])
            del run
        reducer.finish()
        return frames.device


def with_ncfeed(folder: Path, device: str = "auto") -> xarray.DataArray:
    return ncfeed.open(folder).mean("v", by="month", device=device)["v"]


def with_xarray(folder: Path) -> xarray.DataArray:
    with xarray.open_mfdataset(sorted(folder.iterdir())) as dataset:
        return dataset["v"].groupby("time.month").mean().compute()


def with_cdo(folder: Path, program: str, out: Path) -> None:
    inputs = sorted(folder.iterdir())
    threads = str(len(os.sched_getaffinity(0)))
    command = [program, "-s", "-O", "-L", "-P", threads, "ymonmean", "-cat", "[", *inputs, "]", out]
    subprocess.run(list(map(str, command)), check=True, capture_output=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("out", type=Path)
    parser.add_argument("--values", metavar="SOURCE")
    parser.add_argument("--cdo", metavar="PROGRAM", help="without it, CDO is left out")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of files")
    parser.add_argument("--no-peers", action="store_true")
    args = parser.parse_args()
    warnings.simplefilter("ignore", FutureWarning)
    name, field = "synthetic", None
    if args.values:
        name, field = next(iter(real_values.read([args.values]).items()))
    layout = workloads.LAYOUTS[LAYOUT]
    count = math.ceil(args.scale * DAYS / layout.steps)
    folder = written(args.out / f"daily-{count}.{name}", count, partial(write_file, field))
    gigabytes = count * layout.steps * math.prod(layout.frame) * 4 / 1e9

    # These passes open the device, and import what is needed.
    device = stream(folder)
    with_ncfeed(folder)
    print(f"{gigabytes:.1f} GB of {name} values, {len(os.sched_getaffinity(0))} cores, {device}")
    streaming_seconds, _ = timed(partial(stream, folder), OWN_PASSES)
    our_seconds, ours = timed(partial(with_ncfeed, folder), OWN_PASSES)

    def report(label: str, seconds: float) -> None:
        rate, ratio = gigabytes / seconds, seconds / our_seconds
        print(f"  {label:18} {seconds:7.3f} s {rate:6.2f} GB/s {ratio:7.2f} times ncfeed's time")

    report("streaming alone", streaming_seconds)
    report("ncfeed", our_seconds)
    if device != "host":
        seconds, on_host = timed(partial(with_ncfeed, folder, "host"))
        assert on_host.values.tobytes() == ours.values.tobytes()
        report("ncfeed, no GPU", seconds)
    if args.no_peers:
        return
    tolerance = 1e-6 * float(abs(ours).max())
    seconds, theirs = timed(partial(with_xarray, folder))
    # xarray sums float32 as float32.
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=10 * tolerance)
    report("xarray with dask", seconds)
    if args.cdo:
        with tempfile.TemporaryDirectory() as temporary:
            out = Path(temporary) / "cdo.nc"
            seconds, _ = timed(partial(with_cdo, folder, args.cdo, out))
            np.testing.assert_allclose(ours, xarray.load_dataset(out)["v"], rtol=0, atol=tolerance)
        report("CDO", seconds)


if __name__ == "__main__":
    main()
