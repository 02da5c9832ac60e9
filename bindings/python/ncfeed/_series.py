"""Opening files as a series."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias, Unpack, overload

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._arrays import Array
from ._batch import Batch
from ._errors import BadFileError
from ._escape import escape_controls
from ._frame import Frame
from ._frames import Batches, Frames
from ._geometry import Geometry
from ._options import (
    Channel,
    Channels,
    Offset,
    PlayOptions,
    ReadOptions,
    engine_arguments,
    offset_text,
    to_channel_list,
)
from ._paths import PathLike, path_text, path_texts, type_name
from ._read import read
from ._records import (
    Attribute,
    Dimension,
    Skipped,
    VariableInfo,
    to_attributes,
    to_dimensions,
    to_variable_info,
)
from ._stacks import StackChannels, Stacks
from ._statistics import Statistics
from ._steps import Steps
from ._storage import Storage, storage_arguments

if TYPE_CHECKING:
    import xarray

Difference: TypeAlias = Literal["overlap", "units", "calendars", "coordinates", "touched"]
Grouping: TypeAlias = Literal["all", "year", "season", "month", "dayofyear", "hour", "step"]

MAX_VARIABLES_IN_REPR = 20


def open(
    paths: PathLike | Iterable[PathLike],
    *,
    keep_order: bool = False,
    step_dim: str | None = "auto",
    time_var: str | None = None,
    time_from_name: str | None = None,
    align: bool = False,
    coalesce: str | None = None,
    drop_repeats: bool = False,
    valid_range: bool = True,
    allow: Difference | Iterable[Difference] = (),
    skip_bad_files: bool = False,
    follow: bool = False,
    follow_open_files: bool = False,
    reader: Literal["auto", "direct", "library"] = "auto",
    threads: int | None = None,
    storage: Storage | None = None,
    index: PathLike | None = None,
) -> Series:
    """Scans files, folders and globs, and orders the files by their first times.

    Each path may be a URL (`s3://`, `gs://`, `az://`, `https://`), or an index (`*.ncfeed`).

    keep_order: keeps the files in the order given.
    step_dim: the dimension to step along, or None for one step in each file.
    time_var: the variable that dates the steps, such as a forecast's `valid_time`.
    time_from_name: dates each file by its name, with a strftime pattern such as `rain_%d%m%Y.nc`.
    align: flips reversed axes and reorders dimensions, to match the first file.
    coalesce: a dimension to drop, such as ERA5's `expver`. Each value comes from the first index
        that has it.
    drop_repeats: keeps only the first step at each time.
    valid_range: whether values outside the valid range are missing. xarray keeps them.
    allow: ways in which the files may differ, which are otherwise errors.
    skip_bad_files: leaves out a damaged or unreadable file, with a warning.
    follow: for files that a program is still writing. Leaves out an incomplete file and those after
        it, and waits until one is complete. `frames(follow=True)` plays the rest as it arrives.
        A file with several steps along a fixed dimension is complete only once a later one exists.
    follow_open_files: as `follow`, and also reads a classic file that its writer keeps open. The
        writer must finish each step before it begins the next.
    storage: how URLs are reached, such as `{"region": "us-west-2", "cache_dir": "/scratch"}`.
        `"header"` takes a dict, and `"credentials"` a function that returns a dict of keys or a
        token, and optionally `"expires"`.
    index: writes an index of the paths to this `*.ncfeed` file. If it exists, only the files that
        are new or have changed are scanned.
    """
    names = path_texts(paths)
    keywords = {
        "keep_order": keep_order,
        "step_dim": "none" if step_dim is None else step_dim,
        "time_var": time_var,
        "time_from_name": time_from_name,
        "align": align,
        "coalesce": coalesce,
        "drop_repeats": drop_repeats,
        "valid_range": valid_range,
        "allow": allow,
        "skip_bad_files": skip_bad_files,
        "follow": follow,
        "follow_open_files": follow_open_files,
        "reader": reader,
        "threads": threads,
        "storage": storage_arguments(storage or {}),
    }
    try:
        if index is not None:
            index_path = path_text(index, "index takes a path")
            return Series(_core.Series.index(names, index_path, keywords))
        return Series(_core.Series.open(names, keywords))
    except BadFileError as error:
        if not skip_bad_files and not (len(names) == 1 and os.path.isfile(names[0])):
            error.add_note("skip_bad_files=True leaves such files out.")
        raise


def merge_means(parts: Iterable[xarray.Dataset]) -> xarray.Dataset:
    """Merges the results of `Series.mean(..., shard=...)` into the means of all their steps."""
    from ._means import merge

    return merge(parts)


def join(
    parts: Mapping[str, Series], align: Literal["identical", "common", "separate"] = "identical"
) -> Series:
    """Joins series under names, so that `z` of the one named `sfc` is `sfc/z`.

    With `align="identical"`, the series must have the same times. With `"common"`, only the times
    that they all have are kept. With `"separate"`, each keeps its own, for `Stack`s to combine.
    """
    if not hasattr(parts, "items"):
        example = '{"sfc": ncfeed.open(...), ...}'
        raise TypeError(f"join takes a dict of names and series, {example}, not {type_name(parts)}")
    named_parts = [(name, core_series(series)) for name, series in parts.items()]
    return Series(_core.Series.join(named_parts, align))


def core_series(series: Series) -> _core.Series:
    if not isinstance(series, Series):
        given = repr(series) if isinstance(series, str | os.PathLike) else type_name(series)
        raise TypeError(f"expected a series from ncfeed.open, not {given}")
    return series._core_series


class Series:
    """NetCDF files that together hold one sequence of steps. Created by `ncfeed.open`.

    A series is a snapshot of the files' headers, and keeps no local file open. Pickling includes
    the snapshot, so another process does not scan the files again.
    """

    def __init__(self, core: _core.Series) -> None:
        if not isinstance(core, _core.Series):
            raise TypeError("a series is not made directly; call ncfeed.open(paths)")
        self._core_series = core

    @property
    def paths(self) -> list[Path | str]:
        """All files in order, under the names that they were opened by. A URL is a `str`."""
        return self._core_series.paths()

    @property
    def formats(self) -> list[str]:
        """The distinct formats of the files, such as `CDF-2`, `NetCDF-4` or Zarr's versions."""
        return self._core_series.formats()

    @property
    def skipped(self) -> list[Skipped]:
        """The files that `skip_bad_files` left out."""
        return [Skipped(**fields) for fields in self._core_series.skipped()]

    @cached_property
    def variables(self) -> Mapping[str, VariableInfo]:
        """The variables of all files, including coordinates and variables in groups."""
        return {
            fields["name"]: to_variable_info(fields) for fields in self._core_series.variables()
        }

    @property
    def coordinates(self) -> dict[str, NDArray[np.float64]]:
        """The values along each dimension of the data variables' frames.

        If variables disagree on a coordinate, each gets an entry with a name such as `ua/lat`.
        """
        by_dimension: dict[str, dict[str, NDArray[np.float64]]] = {}
        for variable in self._data_variables():
            for dimension in self.dimensions(variable.name):
                if dimension.values is not None:
                    by_dimension.setdefault(dimension.name, {})[variable.name] = dimension.values
        coordinates = {}
        for name, by_variable in by_dimension.items():
            candidates = list(by_variable.values())
            first = candidates[0]
            if all(np.array_equal(first, values, equal_nan=True) for values in candidates):
                coordinates[name] = first
            else:
                coordinates |= {
                    f"{variable_name}/{name}": values
                    for variable_name, values in by_variable.items()
                }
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
        """The steps of a variable, or by default the steps that all data variables share.

        Variables that do not change with time are ignored. If the others differ, name one.
        """
        return self._common_steps if variable is None else Steps(self._core_series.steps(variable))

    def dimensions(self, channel: str | Channel | None = None) -> tuple[Dimension, ...]:
        """The dimensions of a channel's frames, with their coordinates, from its first file."""
        first = to_channel_list(self._core_series, channel)[0]
        return to_dimensions(self._core_series.dimensions(first._engine_arguments()))

    def geometry(self, channel: str | Channel | None = None, step: int = 0) -> Geometry:
        """Where the points of a channel's frame lie. While playing, prefer `Field.geometry`."""
        first = to_channel_list(self._core_series, channel)[0]
        return Geometry(self._core_series.geometry(first._engine_arguments(), step))

    def global_attributes(self, file: int = 0) -> dict[str, Attribute]:
        """Reads the global attributes of one of `paths`."""
        return to_attributes(self._core_series.global_attributes(file))

    def refresh(self) -> Series:
        """The series with the files and steps that have arrived since. Only those are scanned."""
        return Series(self._core_series.refresh())

    def with_storage(self, storage: Storage) -> Series:
        """The same series with other storage options, such as the secrets that pickling drops."""
        return Series(self._core_series.with_storage(storage_arguments(storage)))

    def check(self, variable: str) -> None:
        """Raises unless a variable's files agree in grid, units and calendar, without overlap."""
        self._core_series.check(variable)

    @overload
    def read(
        self,
        channel: str | Channel | None = None,
        *,
        device: None = None,
        **options: Unpack[ReadOptions],
    ) -> NDArray[Any]: ...

    @overload
    def read(
        self,
        channel: str | Channel | None = None,
        *,
        device: object,
        **options: Unpack[ReadOptions],
    ) -> Array: ...

    def read(
        self,
        channel: str | Channel | None = None,
        *,
        device: object = None,
        **options: Unpack[ReadOptions],
    ) -> NDArray[Any] | Array:
        """Reads one variable now, as a NumPy array of the shape `[steps, ...frame]`.

        A static variable, such as a coordinate or a mask, has the shape of its frame. Any number of
        threads may read at once.

        channel: a variable or a `Channel`; by default the one data variable.
        device: gives an `Array` on this device instead, which PyTorch takes with `from_dlpack`.
        Step selection: steps, times.
        Region: select, pick, at, nearest, between, stations, flip.
        Output: output, sentinel, and the other options of a `Channel`.
        Resources: threads.
        """
        return read(self._core_series, channel, device, options)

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
        """Starts prefetching, and yields each step as a `Frame`.

        channels: variables or `Channel`s; by default the one data variable.
        window: yields tuples of that many frames, which slide over the selected steps.
        Step selection: steps, times, spacing, hop, skip_gaps.
        Region: select, pick, at, nearest, between, stations, flip; each applies to every
            channel with that dimension.
        Order: reverse, looping, follow, shuffle, seed, shard, equal_shards, on_bad_file,
            skip_absent.
        Output: device, output, sentinel, normalise.
        Resources: memory, threads, reads, share_node, inflate, transfer, placement, cache,
            reuse_between_epochs.
        """
        return Frames(self._core_series, channels, {**options, "window": window})

    @overload
    def batches(  # type: ignore[overload-overlap]  # A mapping is also an iterable of names.
        self,
        channels: Stacks,
        size: int = 1,
        *,
        drop_last: bool = False,
        **options: Unpack[PlayOptions],
    ) -> Batches[dict[str, Batch]]: ...

    @overload
    def batches(
        self,
        channels: StackChannels | None = None,
        size: int = 1,
        *,
        window: int | None = None,
        drop_last: bool = False,
        **options: Unpack[PlayOptions],
    ) -> Batches[Batch]: ...

    def batches(
        self,
        channels: StackChannels | Stacks | None = None,
        size: int = 1,
        *,
        window: int | None = None,
        drop_last: bool = False,
        **options: Unpack[PlayOptions],
    ) -> Batches[Any]:
        """Like `frames`, with `size` windows stacked into each `Batch`.

        Given a dict of `Stack`s in place of channels, yields a dict with a `Batch` for each.
        Sampling: crop, crops_per_frame, draw, ensemble.
        """
        keywords = {**options, "window": window, "drop_last": drop_last}
        return Batches(self._core_series, channels, size, keywords)

    def statistics(
        self,
        channels: Channels = None,
        *,
        tendency: Offset | None = None,
        weights: str | None = None,
        **options: Unpack[PlayOptions],
    ) -> Statistics:
        """The mean, deviation, extremes and missing count of each channel of a batch, in one pass.

        tendency: also finds the deviation of `x(t + tendency) - x(t)`, where both steps are
            selected. A duration such as `"6h"`, or a number of selected steps.
        weights: `"area"` for the area of each cell, or a variable such as `"areacella"`.

        Takes the options of `frames`. Each selected step counts once, in one shard. The order, the
        output and any normalisation have no effect, but a channel's `clamp` and `log1p` do.
        """
        channel_list = to_channel_list(self._core_series, channels)
        arguments = engine_arguments(channel_list, {**options, "normalise": None})
        offset = None if tendency is None else offset_text(tendency)
        return Statistics(_core.compute_statistics(self._core_series, arguments, offset, weights))

    def mean(
        self,
        channels: Channels = None,
        *,
        by: Grouping = "all",
        weights: str | None = None,
        time_bounds: bool = True,
        **options: Unpack[PlayOptions],
    ) -> xarray.Dataset:
        """The mean over time of each channel, in `float64`. Missing values are left out.

        by: the steps to average together. Seasons, months, days and hours are pooled over all
            years. `"step"` keeps the steps apart, and needs `weights`.
        weights: also averages over the grid, weighted by `"area"` or by the variable of this name.
        time_bounds: whether a step that has time bounds is dated by the middle of that interval,
            and weighted by its length. Otherwise each step counts alike, as in xarray.

        Takes the options of `frames` that select and load; the order has no effect. With `shard`,
        the result also has the counts that `ncfeed.merge_means` needs.
        """
        from ._means import to_mean_dataset

        for keyword in ["crop", "normalise", "output", "sentinel"]:
            if options.get(keyword) is not None:
                raise TypeError(f"a mean takes no {keyword!r}, which would have no effect")
        channel_list = to_channel_list(self._core_series, channels)
        arguments = engine_arguments(channel_list, options)
        counts = options.get("shard") is not None
        mean_options = {"by": by, "weights": weights, "time_bounds": time_bounds, "counts": counts}
        fields = _core.compute_means(self._core_series, arguments, mean_options)
        return to_mean_dataset(fields, by, channel_list, self.variables)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """There is nothing to close."""

    def __reduce__(self) -> tuple[Callable[[bytes], Series], tuple[bytes]]:
        return restore, (self._core_series.to_bytes(),)

    def __repr__(self) -> str:
        paths = self.paths
        variables = self._data_variables()
        shown = variables[:MAX_VARIABLES_IN_REPR]
        files = str(paths[0]) if len(paths) == 1 else f"{len(paths)} files from {paths[0]}"
        lines = [f"<ncfeed.Series: {files} ({', '.join(self.formats)})>"]
        try:
            lines.append(self.steps()._summary())
        except ValueError as error:
            lines.append(str(error))
        width = max((len(variable.name) for variable in shown), default=0)
        lines += [f"  {variable.name:{width}}  {describe_variable(variable)}" for variable in shown]
        if len(variables) > len(shown):
            lines.append(f"  and {len(variables) - len(shown)} more")
        return "\n".join(map(escape_controls, lines))

    def _data_variables(self) -> list[VariableInfo]:
        return [variable for variable in self.variables.values() if variable.is_data]

    @cached_property
    def _common_steps(self) -> Steps:
        return Steps(self._core_series.common_steps())


def describe_variable(variable: VariableInfo) -> str:
    sizes = [
        f"{name} {size}" for name, size in zip(variable.dimensions, variable.shape, strict=True)
    ]
    frame = ", ".join(size for axis, size in enumerate(sizes) if axis != variable.step_axis)
    labels = [variable.attributes.get("long_name"), variable.attributes.get("units")]
    description = ", ".join(str(label) for label in labels if label)
    return f"{variable.dtype} ({frame})  {description}".rstrip()


def restore(saved: bytes) -> Series:
    """Stored pickles name this function, so it keeps its name and its module."""
    return Series(_core.Series.from_bytes(saved))
