"""A climatology of a variable, computed on a dask.distributed cluster.

    python climatology.py data/storm --var T --by hour --out cycle.nc [--scheduler tcp://HOST:8786]

The files are scanned once. Each task is sent the series and averages one shard of it, on its GPU if
it has one. Workers must see the files under the same paths.
"""

import argparse

from distributed import Client

import ncfeed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+")
    parser.add_argument("--var", required=True)
    parser.add_argument("--by", default="hour", help="year, season, month, dayofyear or hour")
    parser.add_argument("--out", required=True)
    parser.add_argument("--scheduler", help="by default, two workers on this machine")
    args = parser.parse_args()

    series = ncfeed.open(args.paths)
    local = {"n_workers": 2, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(args.scheduler) if args.scheduler else Client(**local) as client:
        client.wait_for_workers(1)
        workers = len(client.nthreads())
        parts = [
            client.submit(ncfeed.Series.mean, series, args.var, by=args.by, shard=(rank, workers))
            for rank in range(workers)
        ]
        client.submit(ncfeed.merge_means, parts).result().to_netcdf(args.out)
        print(f"wrote {args.out}, on {workers} workers")


if __name__ == "__main__":
    main()
