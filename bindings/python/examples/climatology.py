"""The mean of a variable for each hour of the day, computed on a dask.distributed cluster.

    python climatology.py data/storm --var T --out cycle.nc [--scheduler tcp://HOST:8786]

The files are scanned once. Each task is sent the series and streams one shard of it, on its GPU
with CuPy if it has one. Workers must see the files under the same paths.
"""

import argparse
import importlib
from typing import Any

import numpy as np
import xarray
from distributed import Client

import ncfeed

# For each hour, the sums and the counts of the values that are not missing.
Totals = dict[int, Any]


def sum_shard(series: ncfeed.Series, variable: str, shard: tuple[int, int]) -> Totals:
    totals: Totals = {}
    with series.frames(variable, shard=shard, equal_shards=False, output="f64") as frames:
        xp = importlib.import_module("numpy" if frames.device == "host" else "cupy")
        hours = xarray.DataArray(frames.steps.times).dt.hour.values
        for frame in frames:
            values = xp.from_dlpack(frame)
            hour = int(hours[frame.step])
            total = xp.stack([xp.where(xp.isnan(values), 0, values), ~xp.isnan(values)])
            totals[hour] = totals.get(hour, 0) + total
    return {hour: total if xp is np else total.get() for hour, total in totals.items()}


def merge(parts: list[Totals]) -> Totals:
    hours = sorted({hour for part in parts for hour in part})
    return {hour: sum(part.get(hour, 0) for part in parts) for hour in hours}


def climatology(client: Client, series: ncfeed.Series, variable: str) -> xarray.DataArray:
    workers = len(client.nthreads())
    shards = [(rank, workers) for rank in range(workers)]
    parts = [client.submit(sum_shard, series, variable, shard) for shard in shards]
    totals = client.submit(merge, parts).result()

    sums, counts = np.stack(list(totals.values()), axis=1)
    mean = np.divide(sums, counts, out=np.full_like(sums, np.nan), where=counts > 0)
    dimensions = series.dimensions(variable)
    coordinates = {
        dimension.name: dimension.values for dimension in dimensions if dimension.values is not None
    }
    names = ["hour", *(dimension.name for dimension in dimensions)]
    return xarray.DataArray(mean, {"hour": list(totals), **coordinates}, names, variable)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+")
    parser.add_argument("--var", required=True)
    parser.add_argument("--out", required=True)
    parser.add_argument("--scheduler", help="by default, two workers on this machine")
    args = parser.parse_args()

    series = ncfeed.open(args.paths)
    local = {"n_workers": 2, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(args.scheduler) if args.scheduler else Client(**local) as client:
        client.wait_for_workers(1)
        climatology(client, series, args.var).to_netcdf(args.out)
        print(f"wrote {args.out}, on {len(client.nthreads())} workers")


if __name__ == "__main__":
    main()
