"""Opening files as a series."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias, Unpack, overload

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._frame import Frame
from ._frames import Batches, Frames
from ._options import Channel, Channels, PlayOptions, channels_of
from ._plain import plain
from ._records import Dimension, Skipped, VariableInfo, dimensions_of, variable_of
from ._steps import Steps

PathLike: TypeAlias = str | os.PathLike[str]
Difference: TypeAlias = Literal["overlap", "units", "calendars", "coordinates"]

MOST_SHOWN = 20


def open(
    paths: PathLike | Iterable[PathLike],
    *,
    keep_order: bool = False,
    step_dim: str | None = "auto",
    valid_range: bool = True,
    allow: Difference | Iterable[Difference] = (),
    skip_bad_files: bool = False,
    reader: Literal["auto", "direct", "library"] = "auto",
    threads: int | None = None,
) -> Series:
    """Scans files, folders and globs, and orders the files by their first times.

    keep_order: keeps the files in the order given.
    step_dim: the dimension to step along, or None for one step in each file.
    valid_range: whether values outside it are missing. xarray keeps them.
    allow: ways in which the files may differ, which are otherwise errors.
    skip_bad_files: leaves out a damaged or unreadable file, with a warning.
    """
    listed = [paths] if isinstance(paths, str | bytes | os.PathLike) else paths
    keywords = {
        "keep_order": keep_order,
        "step_dim": "none" if step_dim is None else step_dim,
        "valid_range": valid_range,
        "allow": allow,
        "skip_bad_files": skip_bad_files,
        "reader": reader,
        "threads": threads,
    }
    names = [os.path.expanduser(os.fsdecode(path)) for path in listed]
    return Series(_core.Series.open(names, keywords))


def join(
    parts: Mapping[str, Series], align: Literal["identical", "common"] = "identical"
) -> Series:
    """Joins series under names, so that `z` of the one named `sfc` is `sfc/z`.

    Their times must be `identical`, or else only those that they have in `common` are kept.
    """
    return Series(_core.Series.join([(name, engine_of(own)) for name, own in parts.items()], align))


def engine_of(series: Series) -> _core.Series:
    if not isinstance(series, Series):
        raise TypeError(f"expected a series from ncfeed.open, not {series!r}")
    return series._scan


class Series:
    """NetCDF files that hold one run of steps. `ncfeed.open` gives one.

    It is a snapshot of their headers, and keeps no file open. It pickles with its whole scan.
    """

    def __init__(self, scan: _core.Series) -> None:
        self._scan = scan

    @property
    def paths(self) -> list[Path]:
        """All files in order, under the names that they were opened by."""
        return self._scan.paths()

    @property
    def formats(self) -> list[str]:
        """Those among the files, of `CDF-1`, `CDF-2`, `CDF-5` and `NetCDF-4`."""
        return self._scan.formats()

    @property
    def skipped(self) -> list[Skipped]:
        """The files that `skip_bad_files` left out."""
        return [Skipped(*own) for own in self._scan.skipped()]

    @cached_property
    def variables(self) -> Mapping[str, VariableInfo]:
        """Those of all files, coordinates and groups included."""
        return {own["name"]: variable_of(own) for own in self._scan.variables()}

    @property
    def coordinates(self) -> dict[str, NDArray[np.float64]]:
        """The values along each dimension of the data variables' frames.

        Where variables differ in them, each has its own under a name such as `ua/lat`.
        """
        found: dict[str, dict[str, NDArray[np.float64]]] = {}
        for variable in self._data():
            for own in self.dimensions(variable.name):
                if own.values is not None:
                    found.setdefault(own.name, {})[variable.name] = own.values
        coordinates = {}
        for name, users in found.items():
            first = next(iter(users.values()))
            if all(np.array_equal(first, values, equal_nan=True) for values in users.values()):
                coordinates[name] = first
            else:
                coordinates |= {f"{user}/{name}": values for user, values in users.items()}
        return coordinates

    @property
    def times(self) -> NDArray[Any] | None:
        """`steps().times`."""
        return self.steps().times

    def __len__(self) -> int:
        """`len(steps())`."""
        return len(self.steps())

    def __bool__(self) -> bool:
        return True

    def steps(self, variable: str | None = None) -> Steps:
        """The steps of a variable, with their times. By default, those of all data variables.

        Variables that do not change with time have no say. If the others differ, name one.
        """
        return self._common_steps if variable is None else Steps(self._scan.steps(variable))

    def dimensions(self, channel: str | Channel | None = None) -> tuple[Dimension, ...]:
        """Those of a channel's frames, with their coordinates, as its first file has them."""
        return dimensions_of(self._scan.dimensions(channels_of(self._scan, channel)[0]._spec()))

    def check(self, variable: str) -> None:
        """Raises unless a variable's files agree in grid, units and calendar, without overlap."""
        self._scan.check(variable)

    @overload
    def frames(
        self, channels: Channels = None, *, window: None = None, **options: Unpack[PlayOptions]
    ) -> Frames[Frame]: ...

    @overload
    def frames(
        self, channels: Channels = None, *, window: int, **options: Unpack[PlayOptions]
    ) -> Frames[tuple[Frame, ...]]: ...

    def frames(
        self,
        channels: Channels = None,
        *,
        window: int | None = None,
        **options: Unpack[PlayOptions],
    ) -> Frames[Any]:
        """Starts reading ahead, and gives each step as a `Frame`.

        channels: variables or `Channel`s; by default the one data variable.
        window: gives tuples of that many frames, which slide over the chosen steps.
        Which steps: steps, times, spacing, hop, skip_gaps.
        Which points: select, pick, at, between, flip; each for every channel with that dimension.
        In what order: reverse, looping, shuffle, seed, shard, equal_shards, on_bad_file.
        As what: device, output, sentinel.
        With what: memory, threads, reads, share_node, inflate, transfer, placement, cache,
            reuse_between_epochs.
        """
        return Frames(self._scan, channels, {**options, "window": window})

    def batches(
        self,
        channels: Channels = None,
        size: int = 1,
        *,
        window: int | None = None,
        drop_last: bool = False,
        **options: Unpack[PlayOptions],
    ) -> Batches:
        """As `frames`, with `size` windows stacked into each `Batch`."""
        own = {**options, "window": window, "drop_last": drop_last}
        return Batches(self._scan, channels, size, own)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """There is nothing to close."""

    def __reduce__(self) -> tuple[Callable[[bytes], Series], tuple[bytes]]:
        return restore, (self._scan.to_bytes(),)

    def __repr__(self) -> str:
        paths, data = self.paths, self._data()
        files = str(paths[0]) if len(paths) == 1 else f"{len(paths)} files from {paths[0]}"
        lines = [f"<ncfeed.Series: {files} ({', '.join(self.formats)})>"]
        try:
            lines.append(self.steps()._summary())
        except ValueError as error:
            lines.append(str(error))
        width = max((len(own.name) for own in data[:MOST_SHOWN]), default=0)
        lines += [f"  {own.name:{width}}  {describe(own)}" for own in data[:MOST_SHOWN]]
        if len(data) > MOST_SHOWN:
            lines.append(f"  and {len(data) - MOST_SHOWN} more")
        return "\n".join(map(plain, lines))

    def _data(self) -> list[VariableInfo]:
        return [own for own in self.variables.values() if own.is_data]

    @cached_property
    def _common_steps(self) -> Steps:
        return Steps(self._scan.common_steps())


def describe(variable: VariableInfo) -> str:
    sizes = enumerate(zip(variable.dimensions, variable.shape, strict=True))
    frame = ", ".join(f"{name} {size}" for at, (name, size) in sizes if at != variable.step_axis)
    words = [variable.attributes.get("long_name"), variable.attributes.get("units")]
    return f"{variable.dtype} ({frame})  {', '.join(str(own) for own in words if own)}".rstrip()


def restore(saved: bytes) -> Series:
    """Stored pickles name this function, so it keeps its name and its module."""
    return Series(_core.Series.from_bytes(saved))
