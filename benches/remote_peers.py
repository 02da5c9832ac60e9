"""Time what a user would pick for a bucket: python benches/remote_peers.py PEER ENDPOINT KEY...

It prints the GB/s of decoded float32 of the variable `v`, in `s3://bucket` at ENDPOINT.
The values stay in host memory. It prints `absent` if the peer is not installed.

  h5netcdf      xarray with h5netcdf and s3fs, in 16 processes that each open and load whole files
  virtualizarr  xarray on VirtualiZarr's stores with obstore, on 16 threads; parsing is left out
"""

import argparse
import importlib
import itertools
import multiprocessing
import time
import warnings
from collections.abc import Callable
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from typing import Any

WORKERS = 16
# With s3fs's default, 50 MB of read-ahead for each miss, the header alone costs a whole file.
BLOCK_BYTES = 8 << 20
ZARR_CONCURRENCY = 64


def load_with_h5netcdf(endpoint: str, key: str) -> int:
    xarray = importlib.import_module("xarray")
    bucket = importlib.import_module("s3fs").S3FileSystem(anon=True, endpoint_url=endpoint)
    with (
        bucket.open(f"bucket/{key}", cache_type="blockcache", block_size=BLOCK_BYTES) as file,
        xarray.open_dataset(file, engine="h5netcdf") as dataset,
    ):
        return int(dataset["v"].values.size) * 4


def virtual_variable(endpoint: str, key: str) -> Any:
    store = importlib.import_module("obstore.store").S3Store(
        "bucket",
        endpoint=endpoint,
        region="us-east-1",
        skip_signature=True,
        client_options={"allow_http": True},
    )
    registry = importlib.import_module("obspec_utils.registry").ObjectStoreRegistry(
        {"s3://bucket": store}
    )
    parser = importlib.import_module("virtualizarr.parsers").HDFParser()
    manifest = parser(f"s3://bucket/{key}", registry)
    dataset = importlib.import_module("xarray").open_dataset(
        manifest, engine="zarr", consolidated=False, zarr_format=3, cache=False
    )
    return dataset["v"]


def rate(pool: Executor, load: Callable[[Any], int], files: list[Any], seconds: float) -> float:
    """Bytes a second, in rounds of a file for each worker. The first round warms the workers up."""
    cycle = itertools.cycle(files)

    def load_round() -> int:
        return sum(pool.map(load, itertools.islice(cycle, WORKERS)))

    load_round()
    start, total = time.perf_counter(), 0
    while time.perf_counter() - start < seconds:
        total += load_round()
    return total / (time.perf_counter() - start)


def time_h5netcdf(endpoint: str, keys: list[str], seconds: float) -> float:
    for module in ["xarray", "h5netcdf", "s3fs"]:
        importlib.import_module(module)
    with ProcessPoolExecutor(WORKERS, multiprocessing.get_context("spawn")) as pool:
        return rate(pool, partial(load_with_h5netcdf, endpoint), keys, seconds)


def time_virtualizarr(endpoint: str, keys: list[str], seconds: float) -> float:
    warnings.filterwarnings("ignore", "Numcodecs codecs are not in the Zarr")
    importlib.import_module("zarr").config.set({"async.concurrency": ZARR_CONCURRENCY})
    variables = [virtual_variable(endpoint, key) for key in keys[:WORKERS]]
    with ThreadPoolExecutor(WORKERS) as pool:
        return rate(pool, lambda variable: int(variable.values.size) * 4, variables, seconds)


PEERS = {"h5netcdf": time_h5netcdf, "virtualizarr": time_virtualizarr}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("peer", choices=PEERS, metavar="PEER")
    parser.add_argument("endpoint", metavar="ENDPOINT")
    parser.add_argument("keys", nargs="+", metavar="KEY")
    parser.add_argument("--seconds", type=float, default=2, help="(default: 2)")
    args = parser.parse_args()
    try:
        print(f"{PEERS[args.peer](args.endpoint, args.keys, args.seconds) / 1e9:.4f}")
    except ImportError:
        print("absent")


if __name__ == "__main__":
    main()
