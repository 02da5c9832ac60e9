"""Time what a user would pick for a Zarr store: python benches/zarr_peers.py PEER STORE

It prints the GB/s of decoded float32 of the array `v` that arrive on the GPU, or `absent` if the
peer is not installed.

  tensorstore  TensorStore, reading whole steps straight into pinned memory, several slabs at once
  zarr         zarr-python, on 16 threads that each read whole chunks
  nvcomp       nvCOMP 6's LZ4 alone, on the streams of 1 GB of Blosc blocks that are on the GPU
               already: a limit, not a reader. Streams that Blosc has stored cost it nothing
"""

import argparse
import importlib
import itertools
import math
import struct
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from peers import NVCOMP_BATCH, WORKERS, Batches, Clock, Gpu, Nvcomp, Series, stream

SLAB_BYTES = 32 << 20


def slab_slices(shape: tuple[int, ...]) -> tuple[int, Iterator[slice]]:
    """The steps in a slab, and the slabs, round and round."""
    steps = min(shape[0], max(1, SLAB_BYTES // (4 * math.prod(shape[1:]))))
    starts = itertools.cycle(range(0, shape[0] - steps + 1, steps))
    return steps, (slice(start, start + steps) for start in starts)


def tensorstore(series: Series, clock: Clock, gpu: Gpu | None) -> Batches:
    ts, torch = importlib.import_module("tensorstore"), importlib.import_module("torch")
    with clock.paused():
        path = str(series.files[0] / series.variable)
        array = ts.open({"driver": "zarr", "kvstore": {"driver": "file", "path": path}}).result()
        steps, slices = slab_slices(array.shape)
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
    _, slices = slab_slices(array.shape)
    with ThreadPoolExecutor(WORKERS) as pool:
        reads = deque(pool.submit(array.__getitem__, next(slices)) for _ in range(WORKERS))
        while reads:
            yield reads.popleft().result()
            if clock.left() > 0:
                reads.append(pool.submit(array.__getitem__, next(slices)))


def full_blocks(frame: bytes) -> Iterator[tuple[int, list[bytes]]]:
    """The decompressed length of a stream, and the streams, of each block that Blosc has split."""
    width = frame[3]
    frame_bytes, block_bytes = struct.unpack_from("<2i", frame, 4)
    for start in struct.unpack_from(f"<{frame_bytes // block_bytes}i", frame, 16):
        streams = []
        for _ in range(width):
            (length,) = struct.unpack_from("<i", frame, start)
            streams.append(frame[start + 4 : start + 4 + length])
            start += 4 + length
        yield block_bytes // width, streams


def nvcomp(store: Path) -> float:
    decoder, lz4 = Nvcomp("LZ4"), importlib.import_module("numcodecs").LZ4()
    chunks = itertools.cycle(sorted((store / "v").glob("[0-9]*")))
    blocks = itertools.chain.from_iterable(full_blocks(chunk.read_bytes()) for chunk in chunks)
    compressed: list[bytes] = []
    total = size = 0
    while total < NVCOMP_BATCH:
        size, streams = next(blocks)
        compressed += [stream for stream in streams if len(stream) != size]
        total += size * len(streams)
    length = struct.pack("<i", size)
    return total / decoder.seconds(compressed, size, lambda data: lz4.decode(length + data))


def main() -> None:
    readers = {"tensorstore": tensorstore, "zarr": zarr}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("peer", choices=[*readers, "nvcomp"], metavar="PEER")
    parser.add_argument("store", type=Path, metavar="STORE")
    parser.add_argument("--seconds", type=float, default=2, help="(default: 2)")
    parser.add_argument("--host", action="store_true", help="leave the upload out")
    args = parser.parse_args()
    try:
        if args.peer == "nvcomp":
            rate = nvcomp(args.store)
        else:
            for module in [args.peer, "torch"]:
                importlib.import_module(module)
            gpu = None if args.host else Gpu()
            rate = stream(readers[args.peer], args.seconds, gpu, Series([args.store], "v"))
        print(f"{rate / 1e9:.4f}")
    except ImportError:
        print("absent")


if __name__ == "__main__":
    main()
