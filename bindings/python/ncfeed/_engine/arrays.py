"""Lazy arrays, which read what xarray indexes. They pickle, so dask can send them to processes."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from xarray.backends import BackendArray
from xarray.core import indexing

from .. import _core
from .._read import to_numpy

# The engine plans each evenly spaced box of a region, and refuses more boxes than this.
MAX_BOXES = 1 << 16
MAX_RESTORED_SERIES = 16

Indices: TypeAlias = range | NDArray[np.intp]


class SharedSeries:
    """A series that is restored once in each process, however many of dask's tasks carry it.

    The tasks then share its checks, its chunk indexes and its threads.
    """

    def __init__(self, core: _core.Series) -> None:
        self.core = core

    @cached_property
    def saved(self) -> bytes:
        return self.core.to_bytes()

    def __reduce__(self) -> tuple[Callable[[bytes], SharedSeries], tuple[bytes]]:
        return restore_series, (self.saved,)

    def __deepcopy__(self, memo: object) -> Self:
        """A series never changes, and a restored copy would have lost its credentials."""
        return self


@lru_cache(MAX_RESTORED_SERIES)
def restore_series(saved: bytes) -> SharedSeries:
    series = SharedSeries(_core.Series.from_bytes(saved))
    series.saved = saved
    return series


@dataclass(frozen=True, eq=False)
class Source:
    """Where a numeric variable of a dataset lies in a series."""

    series: SharedSeries
    name: str
    dimensions: tuple[str, ...]
    shape: tuple[int, ...]
    step_axis: int | None
    """None if the variable is that of the first file."""
    steps: Indices
    """The variable's step at each index along the step axis."""

    def read(self, key: list[Indices], output: str) -> NDArray[Any]:
        """The values at some indices of each axis. No axis has none."""
        frame_key = [indices for axis, indices in enumerate(key) if axis != self.step_axis]
        names = [name for axis, name in enumerate(self.dimensions) if axis != self.step_axis]
        region, remaining = plan_region(names, frame_key)
        channel = (self.name, {"static": self.step_axis is None, **region})
        if self.step_axis is None:
            return take(to_numpy(self.series.core.read(channel, {"output": output})), remaining)
        steps, repeats = distinct(at_indices(self.steps, key[self.step_axis]))
        values = to_numpy(self.series.core.read(channel, {"output": output, "steps": steps}))
        return np.moveaxis(take(values, [repeats, *remaining]), 0, self.step_axis)


def at_indices(items: Indices, indices: Indices) -> Indices:
    if isinstance(indices, range):
        return items[indices.start : indices.stop : indices.step]
    return items.start + items.step * indices if isinstance(items, range) else items[indices]


def distinct(steps: Indices) -> tuple[range | list[int], Indices | None]:
    """The steps to read, and their positions in the result if they are not the same as `steps`."""
    if isinstance(steps, range):
        return range(steps[0], steps[-1] + 1, steps.step), None
    unique, positions = np.unique(steps, return_inverse=True)
    return unique.tolist(), None if np.array_equal(unique, steps) else positions


def plan_region(
    names: list[str], key: list[Indices]
) -> tuple[dict[str, Any], list[Indices | None]]:
    """The region to read, and for each axis the indices that are then left to take, if any."""
    select: dict[str, range] = {}
    pick: dict[str, list[int]] = {}
    remaining: list[Indices | None] = []
    boxes = 1
    for name, indices in zip(names, key, strict=True):
        # Any two different indices are evenly spaced.
        runs = math.ceil(len(indices) / 2)
        if names.count(name) > 1:  # A region would apply to each axis of this name.
            remaining.append(indices)
        elif isinstance(indices, range):
            select[name] = range(indices[0], indices[-1] + 1, indices.step)
            remaining.append(None)
        elif boxes * runs <= MAX_BOXES and np.diff(indices).all():
            boxes *= runs
            pick[name] = indices.tolist()
            remaining.append(None)
        else:
            select[name] = range(indices.min(), indices.max() + 1)
            remaining.append(indices - indices.min())
    return {"select": select, "pick": pick}, remaining


def take(values: NDArray[Any], key: list[Indices | None]) -> NDArray[Any]:
    for axis, indices in enumerate(key):
        if indices is not None:
            values = values.take(indices, axis)
    return values


class LazyArray(BackendArray):
    """The values of a source, with outer indexing."""

    def __init__(self, source: Source, dtype: np.dtype[Any], output: str = "raw") -> None:
        self.source = source
        self.shape = source.shape
        self.dtype = dtype
        self.output = output

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        support = indexing.IndexingSupport.OUTER
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read_outer)

    def read(self, key: list[Indices]) -> NDArray[Any]:
        """As `Source.read`, in this array's type."""
        return self.source.read(key, self.output)

    def _read_outer(self, key: tuple[Any, ...]) -> NDArray[Any]:
        indices = [to_indices(item, size) for item, size in zip(key, self.shape, strict=True)]
        shape = [len(along_axis) for along_axis in indices]
        values = self.read(indices) if all(shape) else np.empty(shape, self.dtype)
        kept = [slice(None) if isinstance(item, slice | np.ndarray) else 0 for item in key]
        return values[(*kept, ...)]


def to_indices(item: Any, size: int) -> Indices:
    if isinstance(item, slice):
        return range(size)[item]
    if isinstance(item, np.ndarray):
        if item.size and not -size <= item.min() <= item.max() < size:
            raise IndexError(f"an index is out of bounds for an axis of size {size}")
        return np.where(item < 0, item + size, item)
    index = range(size)[item]
    return range(index, index + 1)


def lazily(array: LazyArray) -> indexing.LazilyIndexedArray:
    return indexing.LazilyIndexedArray(array)
