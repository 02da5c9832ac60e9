"""Time what a user would pick instead of ncfeed: python benches/peers.py PEER FOLDER...

For each folder of benches/workloads.py, one line goes to stdout: the GB/s of decoded float32 that
arrive on the GPU, or `fails` if the peer cannot read the series, or `absent` if the peer is not
installed. A tab and the reason follow either word. Set-up is left out of the rate, as it is of
ncfeed's, and PyTorch does the upload. The folder `-` is the files that stdin lists, one to a line.

  loader     PyTorch's DataLoader over netCDF4-python, 16 workers, in its steady state
  xarray     xarray with dask
  hidefix    hidefix, a file at a time
  libnetcdf  netCDF4-python on one thread
  nvcomp     nvCOMP 6's inflate alone, on 1 GB whose chunks are on the GPU already: a limit, not a
             reader. Needs CuPy, h5py, and $NVCOMP_LIBRARY or the wheel nvidia-libnvcomp-cu13
"""

import argparse
import ctypes
import gc
import importlib
import itertools
import math
import os
import statistics
import sys
import time
import zlib
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

WORKERS = 16
PREFETCH = 2
NVCOMP_BATCH = 10**9

# NumPy arrays, or the loader's tensors.
Batches = Generator[Any, None, None]


class Series(NamedTuple):
    files: list[Path]
    variable: str


class PeerFails(Exception):
    """The peer cannot read this series."""


@contextmanager
def blaming_the_peer() -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # A panic in Rust is no Exception.
        reason = str(error).partition("Stack backtrace:")[0].strip()
        raise PeerFails(f"{type(error).__name__}: {reason}") from error


class Clock:
    """Times a series. It is up after `seconds` in all, provided that half of them were timed."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.start = time.perf_counter()
        self.untimed = 0.0

    @contextmanager
    def paused(self) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.untimed += time.perf_counter() - start

    def timed(self) -> float:
        return time.perf_counter() - self.start - self.untimed

    def left(self) -> float:
        return max(self.seconds - self.untimed, self.seconds / 2) - self.timed()


class Gpu:
    def __init__(self) -> None:
        self.torch = importlib.import_module("torch")
        self.upload(np.zeros(1 << 22, "f4"))
        self.wait()

    def upload(self, batch: Any) -> None:
        self.torch.as_tensor(batch).to("cuda", non_blocking=True)

    def wait(self) -> None:
        self.torch.cuda.synchronize()


def slabs(
    path: Path, variable: str, size: int, clock: Clock | None = None
) -> Iterator[NDArray[np.float32]]:
    """A file's steps, about `size` bytes at a time, in whole chunks so that none is read twice."""
    import netCDF4

    with clock.paused() if clock else nullcontext():
        file = netCDF4.Dataset(path)
    with file:
        v = file[variable]
        v.set_always_mask(False)
        chunking = v.chunking()
        depth = chunking[0] if isinstance(chunking, list) else 1
        steps = depth * max(1, size // (4 * depth * math.prod(v.shape[1:])))
        for start in range(0, len(v), steps):
            yield np.ma.filled(v[start : start + steps].astype("f4", copy=False), np.nan)


def libnetcdf(series: Series, clock: Clock, gpu: Gpu | None) -> Batches:
    for path in itertools.cycle(series.files):
        for slab in slabs(path, series.variable, 4 << 20, clock):
            yield slab
            if clock.left() <= 0:
                return


def hidefix(series: Series, clock: Clock, gpu: Gpu | None) -> Batches:
    index = importlib.import_module("hidefix").Index
    for path in itertools.cycle(series.files):
        with clock.paused():
            v = index(str(path)).dataset(series.variable)
        yield v[()].astype("f4", copy=False)
        if clock.left() <= 0:
            return


def xarray(series: Series, clock: Clock, gpu: Gpu | None) -> Batches:
    """A batch is whole files: one at first, then as many as the time left allows."""
    files = series.files
    # The default, a task for each chunk in the file, is several times slower on small chunks.
    open_files = partial(
        importlib.import_module("xarray").open_mfdataset,
        engine="netcdf4",
        chunks="auto",
        preprocess=lambda file: file[[series.variable]],
        combine="nested",
        concat_dim="time",
    )
    count, done = 1, 0
    while count > 0:
        with clock.paused():
            dataset = open_files([files[(done + i) % len(files)] for i in range(count)])
        with dataset:
            yield dataset[series.variable].astype("f4", copy=False).values
        done += count
        count = min(round(clock.left() * done / clock.timed()), len(files), WORKERS)


def loader(series: Series, clock: Clock, gpu: Gpu | None) -> Batches:
    from torch.utils import data

    files = series.files

    class Slabs(data.IterableDataset[NDArray[np.float32]]):
        def __iter__(self) -> Iterator[NDArray[np.float32]]:
            worker = data.get_worker_info()
            assert worker is not None
            for path in itertools.cycle(files[worker.id % len(files) :: WORKERS]):
                yield from slabs(path, series.variable, 16 << 20)

    with clock.paused():
        # A forked worker must not collect this process's garbage, which may hold CUDA's memory.
        gc.freeze()
        batches = iter(
            data.DataLoader(
                Slabs(),
                batch_size=None,
                num_workers=WORKERS,
                prefetch_factor=PREFETCH,
                pin_memory=gpu is not None,
                multiprocessing_context="fork",
                timeout=60,
            )
        )
        gc.unfreeze()
        # Past what the workers read ahead while they started. From here on, and in whole rounds of
        # the workers, as much is under way when the clock stops as when it starts.
        for batch in itertools.islice(batches, WORKERS * PREFETCH):
            if gpu:
                gpu.upload(batch)
        if gpu:
            gpu.wait()
    while True:
        yield from itertools.islice(batches, WORKERS)
        if clock.left() <= 0:
            # Stopping the workers is no part of the rate.
            with clock.paused():
                del batches
            return


Reader = Callable[[Series, Clock, Gpu | None], Batches]

# Each with the modules it needs, which are imported before any clock starts.
READERS: dict[str, tuple[Reader, list[str]]] = {
    "loader": (loader, ["netCDF4", "torch.utils.data"]),
    "xarray": (xarray, ["netCDF4", "xarray", "dask.array"]),
    "hidefix": (hidefix, ["hidefix"]),
    "libnetcdf": (libnetcdf, ["netCDF4"]),
}


def stream(reader: Reader, seconds: float, gpu: Gpu | None, series: Series) -> float:
    """The bytes a second that `reader` delivers."""
    clock, total = Clock(seconds), 0
    with closing(reader(series, clock, gpu)) as batches:
        while True:
            with blaming_the_peer():
                batch = next(batches, None)
            if batch is None:
                break
            total += batch.nbytes
            if gpu:
                gpu.upload(batch)
    if gpu:
        gpu.wait()
    return total / clock.timed()


class Chunks(NamedTuple):
    streams: list[bytes]  # in zlib's format
    size: int  # of each, inflated


def deflated_chunks(series: Series) -> Chunks:
    """The first chunks of a series, enough to fill nvCOMP's batch. A short series is repeated."""
    import h5py  # type: ignore[import-untyped]

    streams: list[bytes] = []
    for path in itertools.cycle(series.files):
        with h5py.File(path) as file, path.open("rb") as raw:
            v = file[series.variable]
            places: list[Any] = []
            if v.compression == "gzip":
                v.id.chunk_iter(places.append)
            if not places or any(place.filter_mask for place in places):
                raise ValueError(f"{path.name} is not deflated")
            size = math.prod(v.chunks) * v.dtype.itemsize
            count = max(1, NVCOMP_BATCH // size)
            for place in places[: count - len(streams)]:
                streams.append(os.pread(raw.fileno(), place.size, place.byte_offset))
        if len(streams) >= count:
            break
    return Chunks(streams, size)


class Options(ctypes.Structure):
    """The options of nvCOMP's decompressors, whose defaults are all zero."""

    _fields_ = [("backend", ctypes.c_int), ("sort", ctypes.c_int), ("reserved", ctypes.c_char * 56)]


class Nvcomp:
    """The batched interface of one of nvCOMP's codecs, on the default stream."""

    def __init__(self, codec: str) -> None:
        self.cupy = importlib.import_module("cupy")
        path = os.environ.get("NVCOMP_LIBRARY")
        pointer, size = ctypes.c_void_p, ctypes.c_size_t
        try:
            if path:
                library = ctypes.CDLL(path)
            else:
                library = importlib.import_module("nvidia.libnvcomp").load_library()
            self.alignments, self.temp_size, self.inflate = (
                getattr(library, f"nvcompBatched{codec}Decompress{name}")
                for name in ["GetRequiredAlignments", "GetTempSize", "Async"]
            )
        except (OSError, AttributeError) as error:
            raise ImportError(f"no nvCOMP 6: {error}") from error
        self.alignments.argtypes = [Options, pointer]
        self.temp_size.argtypes = [size, size, Options, pointer, size, pointer]
        self.inflate.argtypes = (
            *(pointer, pointer, pointer, pointer, size),
            *(pointer, size, pointer, Options, pointer, pointer),
        )

    @staticmethod
    def call(function: Any, *arguments: object) -> None:
        if status := function(*arguments):
            raise PeerFails(f"{function.__name__} returned {status}")

    def deflate_rate(self, series: Series) -> float:
        """Inflated bytes a second."""
        with blaming_the_peer():
            streams, size = deflated_chunks(series)
        # nvCOMP takes bare deflate, without the two bytes of zlib's header.
        bare = [chunk[2:] for chunk in streams]
        inflate = partial(zlib.decompress, wbits=-zlib.MAX_WBITS)
        return len(streams) * size / self.seconds(bare, size, inflate)

    def seconds(self, streams: list[bytes], size: int, on_cpu: Callable[[bytes], bytes]) -> float:
        """The median of three runs, after one that warms up. Each stream gives `size` bytes."""
        cupy, wait = self.cupy, self.cupy.cuda.Device().synchronize
        count = len(streams)

        # Of the input, the output and the scratch. CuPy's allocations are aligned to 256 bytes.
        required, temp_bytes = (ctypes.c_size_t * 3)(), ctypes.c_size_t()
        self.call(self.alignments, Options(), required)
        self.call(self.temp_size, count, size, Options(), ctypes.byref(temp_bytes), count * size, 0)
        alignment = max(16, *required)

        def padded(length: int) -> int:
            return length + -length % alignment

        lengths = [len(chunk) for chunk in streams]
        starts = list(itertools.accumulate(map(padded, lengths), initial=0))
        staged = np.zeros(starts.pop() + alignment, "u1")
        for chunk, start, length in zip(streams, starts, lengths, strict=True):
            staged[start : start + length] = np.frombuffer(chunk, "u1")

        deflated = cupy.asarray(staged)
        inflated = cupy.zeros((count, padded(size)), "u1")
        temp = cupy.empty(max(1, temp_bytes.value), "u1")
        sources, source_sizes, targets, target_sizes, written = (
            cupy.asarray(np.array(table, "u8"))
            for table in (
                [deflated.data.ptr + start for start in starts],
                lengths,
                [inflated.data.ptr + i * padded(size) for i in range(count)],
                [size] * count,
                [0] * count,
            )
        )
        statuses = cupy.asarray(np.full(count, -1, "i4"))

        times = []
        for _ in range(4):
            wait()
            began = time.perf_counter()
            self.call(
                self.inflate,
                *(sources.data.ptr, source_sizes.data.ptr, target_sizes.data.ptr),
                *(written.data.ptr, count, temp.data.ptr, temp.size),
                *(targets.data.ptr, Options(), statuses.data.ptr, 0),
            )
            wait()
            times.append(time.perf_counter() - began)

        if statuses.get().any() or (written.get() != size).any():
            raise PeerFails("some chunks were not inflated")
        # The CPU would take longer over the whole batch than all the rest does.
        sample = sorted({i * (count - 1) // 15 for i in range(16)})
        with ThreadPoolExecutor() as pool:
            expected = pool.map(on_cpu, [streams[i] for i in sample])
            for i, chunk in zip(sample, expected, strict=True):
                if inflated[i].get()[:size].tobytes() != chunk:
                    raise PeerFails(f"chunk {i} differs from the CPU's")
        return statistics.median(times[1:])


def prepare(peer: str, seconds: float, host: bool) -> Callable[[Series], float]:
    """Does what is needed once for all series. An ImportError means that the peer is absent."""
    if peer == "nvcomp":
        if host:
            raise ImportError("it runs only on a GPU")
        importlib.import_module("h5py")
        return Nvcomp("Deflate").deflate_rate
    reader, modules = READERS[peer]
    for module in modules:
        importlib.import_module(module)
    return partial(stream, reader, seconds, None if host else Gpu())


def list_files(folder: Path) -> list[Path]:
    if folder == Path("-"):
        return [Path(os.fsdecode(line)) for line in sys.stdin.buffer.read().splitlines()]
    return sorted([*folder.glob("*.nc"), *folder.glob("*.h5")])


def last_line(error: Exception) -> str:
    """The error of a DataLoader's worker comes at the end of its traceback."""
    return str(error).strip().rpartition("\n")[2]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("peer", choices=[*READERS, "nvcomp"], metavar="PEER")
    parser.add_argument("folders", type=Path, nargs="+", metavar="FOLDER")
    parser.add_argument("--var", default="v", help="the variable (default: v)")
    parser.add_argument("--seconds", type=float, default=2, help="for each folder (default: 2)")
    parser.add_argument("--host", action="store_true", help="leave the upload out")
    args = parser.parse_intermixed_args()
    if not 0 < args.seconds < math.inf:
        parser.error("--seconds must be positive")
    series = [(folder, list_files(folder)) for folder in args.folders]
    for folder, files in series:
        if not files:
            parser.error(f"{folder} holds no .nc or .h5 files")

    # Whatever a peer prints goes to stderr, so that stdout has only the answers.
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)

    try:
        rate = prepare(args.peer, args.seconds, args.host)
    except ImportError as error:
        answers.write(f"absent\t{last_line(error)}\n" * len(series))
        return
    for _, files in series:
        try:
            print(f"{rate(Series(files, args.var)) / 1e9:.4f}", file=answers)
        except PeerFails as error:
            print(f"{args.peer} fails on {files[0].parent}: {error}", file=sys.stderr)
            print(f"fails\t{last_line(error)}", file=answers)


if __name__ == "__main__":
    main()
