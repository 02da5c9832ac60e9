"""Time what a user would pick for a Zarr store: python benches/zarr_peers.py PEER STORE

It prints the GB/s of decoded float32 of the array `v` that arrive on the GPU, or `absent` if the
peer is not installed.

  tensorstore  TensorStore, reading whole steps straight into pinned memory, several slabs at once
  zarr         zarr-python, on 16 threads that each read whole chunks
"""

import argparse
import importlib
import itertools
import math
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from peers import WORKERS, Batches, Clock, Gpu, Series, stream

SLAB_BYTES = 32 << 20


def slab_slices(shape: tuple[int, ...], chunk_steps: int) -> tuple[int, Iterator[slice]]:
    """The steps in a slab of whole chunks, and the slabs, round and round."""
    chunk_rows = max(1, SLAB_BYTES // (4 * chunk_steps * math.prod(shape[1:])))
    steps = min(shape[0], chunk_rows * chunk_steps)
    starts = itertools.cycle(range(0, shape[0] - steps + 1, steps))
    return steps, (slice(start, start + steps) for start in starts)


def tensorstore(series: Series, clock: Clock, gpu: Gpu | None) -> Batches:
    ts, torch = importlib.import_module("tensorstore"), importlib.import_module("torch")
    with clock.paused():
        path = series.files[0] / series.variable
        driver = "zarr3" if (path / "zarr.json").exists() else "zarr"
        array = ts.open(
            {"driver": driver, "kvstore": {"driver": "file", "path": str(path)}}
        ).result()
        chunk_steps = array.chunk_layout.read_chunk.shape[0]
        steps, slices = slab_slices(array.shape, chunk_steps)
        shape = (steps, *array.shape[1:])
        slabs = [torch.empty(shape, pin_memory=gpu is not None).zero_() for _ in range(WORKERS)]

    def start(slab: Any) -> tuple[Any, Any]:
        target = ts.array(slab.numpy(), copy=False, write=True)
        return slab, target.write(array[next(slices)].translate_to[0])

    reads = deque(map(start, slabs))
    while reads:
        slab, read = reads.popleft()
        read.result()
        yield slab
        if gpu:
            gpu.wait()
        if clock.left() > 0:
            reads.append(start(slab))


def zarr(series: Series, clock: Clock, gpu: Gpu | None) -> Batches:
    with clock.paused():
        array = importlib.import_module("zarr").open_array(series.files[0] / series.variable)
    _, slices = slab_slices(array.shape, array.chunks[0])
    with ThreadPoolExecutor(WORKERS) as pool:
        reads = deque(pool.submit(array.__getitem__, next(slices)) for _ in range(WORKERS))
        while reads:
            yield reads.popleft().result()
            if clock.left() > 0:
                reads.append(pool.submit(array.__getitem__, next(slices)))


def main() -> None:
    readers = {"tensorstore": tensorstore, "zarr": zarr}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("peer", choices=readers, metavar="PEER")
    parser.add_argument("store", type=Path, metavar="STORE")
    parser.add_argument("--seconds", type=float, default=2, help="(default: 2)")
    parser.add_argument("--host", action="store_true", help="leave the upload out")
    args = parser.parse_args()
    try:
        for module in [args.peer, "torch"]:
            importlib.import_module(module)
        gpu = None if args.host else Gpu()
        rate = stream(readers[args.peer], args.seconds, gpu, Series([args.store], "v"))
        print(f"{rate / 1e9:.4f}")
    except ImportError:
        print("absent")


if __name__ == "__main__":
    main()
