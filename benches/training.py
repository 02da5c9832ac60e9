"""Time what a training loop takes from ncfeed, with default options, on real values.

  python benches/training.py FOLDER SOURCE... [--parts batches,statistics,training]

The sources are those of benches/real_values.py. Two series are written to FOLDER, each of 16
deflated files under so many names that it is over ten times the default budget:

  levels  5 variables on 13 levels of 721 x 1440, one step to a file, a chunk for each level
  coarse  one variable of 32 x 64, 8,760 steps to a file, a chunk for each step

Needs ncfeed's Python package, PyTorch and a GPU. --scale makes the series smaller, for a trial.
"""

import argparse
import datetime
import gc
import itertools
import multiprocessing
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import real_values
import torch
import workloads
from torch.utils import data

import ncfeed
from ncfeed.torch import Loader, StackBatch

sys.path.append(str(Path(__file__).parents[1] / "bindings/python/examples"))
import tasks

VARIABLES = ["a", "b", "c", "d", "e"]
LEVELS = 13
DISTINCT_FILES = 16
NAMES = {"levels": 720, "coarse": 640}
NAME_PATTERN = "%Y%m%d%H.nc"
WORKERS = 16


def write_levels(path: Path, index: int, fields: list[real_values.Field], scale: float) -> None:
    coordinates = {
        "lev": np.arange(LEVELS),
        "lat": np.linspace(90, -90, round(720 * scale) + 1),
        "lon": np.linspace(0, 360, round(1440 * scale), endpoint=False),
    }
    shape = [len(values) for values in coordinates.values()]
    with netCDF4.Dataset(path, "w") as file:
        for name, values in coordinates.items():
            file.createDimension(name, len(values))
            file.createVariable(name, "f8", name)[:] = values
        for name, field in zip(VARIABLES, itertools.cycle(fields)):
            variable = file.createVariable(
                name,
                "f4",
                tuple(coordinates),
                compression="zlib",
                complevel=1,
                chunksizes=(1, *shape[1:]),
            )
            variable[:] = np.resize(np.roll(field, workloads.FILE_SHIFT * index), shape)


def write_series(folder: Path, fields: list[real_values.Field], scale: float) -> None:
    distinct = folder / "distinct"
    distinct.mkdir(parents=True)
    indices = range(max(2, round(DISTINCT_FILES * scale)))
    with multiprocessing.Pool() as pool:
        jobs = [(distinct / f"levels_{index:03}.nc", index, fields, scale) for index in indices]
        pool.starmap(write_levels, jobs)
        pool.starmap(workloads.write, [(distinct, "coarse", index, fields[0]) for index in indices])
    for layout, count in NAMES.items():
        (folder / layout).mkdir()
        for number in range(max(2, round(count * scale))):
            date = datetime.datetime(2000, 1, 1) + datetime.timedelta(hours=6 * number)
            original = distinct / f"{layout}_{number % len(indices):03}.nc"
            (folder / layout / date.strftime(NAME_PATTERN)).hardlink_to(original)


def synchronise() -> float:
    """The time when the GPU's queued work has ended."""
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


def endless(loader: Iterable[Any]) -> Iterator[Any]:
    while True:
        yield from loader


def measure_batches(name: str, series: ncfeed.Series, seconds: float, **options: Any) -> None:
    """The clock starts when as much as the budget has been given, so that no head start counts."""
    with Loader(series, shuffle=True, **options) as loader:
        batches = endless(loader)
        batch_bytes = next(batches).data.nbytes
        device_bytes = loader.batches.metrics().device_bytes
        for _ in range(min(device_bytes // batch_bytes, len(loader))):
            next(batches)
        rates = []
        for _ in range(3):
            start, count = synchronise(), 0
            while time.perf_counter() < start + seconds:
                next(batches)
                count += 1
            rates.append(count / (synchronise() - start))
        low, rate, high = sorted(rates)
        frame_bytes = batch_bytes // options["batch_size"] // options.get("window", 1)
        series_bytes = frame_bytes * len(loader.batches.steps)
        print(
            f"| {name} | {rate * batch_bytes / 1e9:.1f} | {rate:.1f} | {low:.1f}-{high:.1f} "
            f"| {device_bytes / 2**30:.1f} GiB | {series_bytes / device_bytes:.0f} "
            f"| {loader.batches.metrics().limit} |"
        )


def measure_statistics(series: ncfeed.Series) -> None:
    """Whole passes, with their set-up."""
    start = time.perf_counter()
    with series.frames(VARIABLES) as frames:
        pass_bytes = sum(field.nbytes for run in frames.runs() for field in run.values())
    streamed = time.perf_counter()
    series.statistics(VARIABLES, tendency="6h", weights="area")
    rates = [pass_bytes / 1e9 / took for took in [streamed - start, time.perf_counter() - streamed]]
    print("\n| streaming, GB/s | statistics | share |\n|--:|--:|--:|")
    print(f"| {rates[0]:.1f} | {rates[1]:.1f} | {rates[1] / rates[0]:.0%} |")


class FileSamples(data.Dataset[dict[str, torch.Tensor]]):
    """Arrays of the same shapes as the example's, through netCDF4-python, and not normalised."""

    def __init__(self, paths: list[Path], loader: Loader, args: argparse.Namespace) -> None:
        self.paths = paths
        self.args = args
        self.grid = [dimension.size for dimension in loader.layouts["y"].grid]

    def __len__(self) -> int:
        return len(self.paths) - 1

    def __getitem__(self, step: int) -> dict[str, torch.Tensor]:
        if self.args.task == "forecast":
            x, y = self.read(step, np.s_[:]), self.read(step + 1, np.s_[:])
            x = torch.cat([x, torch.zeros_like(x[:, :1])], 1)
        else:
            side = self.args.crop * tasks.SCALE
            row, column = (int(torch.randint(size - side, ())) for size in self.grid)
            y = self.read(step, np.s_[:, row : row + side, column : column + side])
            x = y[..., :: tasks.SCALE, :: tasks.SCALE]
        return {"x": x.nan_to_num(), "y": y}

    def read(self, step: int, region: Any) -> torch.Tensor:
        with netCDF4.Dataset(self.paths[step]) as file:
            file.set_auto_mask(False)
            return torch.from_numpy(
                np.concatenate([file[name][region] for name in self.args.variables])
            )[None]


def from_data_loader(dataset: FileSamples, device: torch.device) -> Iterator[dict[str, StackBatch]]:
    # A forked worker must not collect this process's garbage, which may hold CUDA's memory.
    gc.freeze()
    loader = data.DataLoader(
        dataset,
        dataset.args.batch_size,
        sampler=data.RandomSampler(dataset, num_samples=1 << 20),
        num_workers=WORKERS,
        prefetch_factor=1,
        pin_memory=device.type == "cuda",
        multiprocessing_context="fork",
    )
    for sample in loader:
        arrays = {name: array.to(device, non_blocking=True) for name, array in sample.items()}
        yield {name: StackBatch(array, torch.empty(0), None, {}) for name, array in arrays.items()}


def time_steps(network: tasks.Network, samples: Iterator[Any], warm_up: int, count: int) -> str:
    """A step's time in ms, and the share of it that lies between two steps' kernels on the GPU."""
    optimiser = torch.optim.Adam(network.parameters(), 1e-4)
    events = []
    for sample in itertools.islice(samples, warm_up + count):
        start, end = (torch.Event(enable_timing=True) for _ in range(2))
        start.record()
        loss = tasks.loss_of(network, sample)
        optimiser.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        optimiser.step()
        end.record()
        events.append((start, end))
    synchronise()
    whole = events[warm_up - 1][1].elapsed_time(events[-1][1])
    busy = sum(start.elapsed_time(end) for start, end in events[warm_up:])
    return f"{whole / count:.1f} | {1 - busy / whole:.2%}"


def measure_training(series: ncfeed.Series, statistics: ncfeed.Statistics, scale: float) -> None:
    print("\n| model | resident: step, ms | waits | ncfeed | waits | `DataLoader` | waits |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for task, variables, batch_size in [("forecast", VARIABLES, 1), ("downscale", ["a"], 8)]:
        crop = round(64 * scale)
        args = argparse.Namespace(task=task, variables=variables, batch_size=batch_size, crop=crop)
        with tasks.make_loader(series, args, statistics) as loader:
            device = loader.device
            network = tasks.Network(loader, 128).to(device)
            dataset = FileSamples(list(map(Path, series.paths)), loader, args)
            ours = time_steps(network, endless(loader), 20, 60)
            sample = next(iter(loader))
        resident = time_steps(network, itertools.repeat(sample), 2, 15)
        # Whole rounds of the workers, after the first.
        theirs = time_steps(network, from_data_loader(dataset, device), WORKERS, WORKERS)
        print(f"| {task} | {resident} | {ours} | {theirs} |")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("sources", nargs="+", metavar="SOURCE")
    parser.add_argument("--parts", default="batches,statistics,training")
    parser.add_argument("--seconds", type=float, default=2.0, help="of each of three runs")
    parser.add_argument("--scale", type=float, default=1.0)
    args = parser.parse_args()
    parts = args.parts.split(",")

    if not (args.folder / "coarse").exists():
        write_series(args.folder, list(real_values.read(args.sources).values()), args.scale)
    levels = ncfeed.open(args.folder / "levels", time_from_name=NAME_PATTERN, keep_order=True)
    if "batches" in parts:
        print("| batches | GB/s | a second | range | device memory | series / memory | limit |")
        print("|---|--:|--:|--:|--:|--:|---|")
        for window in [2, 12]:
            name = f"65 channels in windows of {window}"
            measure_batches(
                name, levels, args.seconds, channels=VARIABLES, batch_size=1, window=window
            )
        coarse = ncfeed.open(args.folder / "coarse", keep_order=True, allow="overlap")
        measure_batches("256 frames of 32 x 64", coarse, args.seconds, channels="v", batch_size=256)
    if "statistics" in parts:
        measure_statistics(levels)
    if "training" in parts:
        measure_training(
            levels, levels.statistics(VARIABLES, steps=slice(DISTINCT_FILES)), args.scale
        )


if __name__ == "__main__":
    main()
