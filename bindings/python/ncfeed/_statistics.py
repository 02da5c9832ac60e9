"""`Statistics`: what `Series.statistics` gives, and what `normalise` takes."""

from __future__ import annotations

import os
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._escape import escape_controls
from ._paths import path_text, type_name


class Statistics:
    """Arrays with one entry for each channel of a batch, which is each level of each variable.

    Created by `Series.statistics` or `Statistics.load`, and never changed: each array is a copy. An
    entry that had no value is NaN in all but `missing`.
    """

    def __init__(self, core: _core.Statistics) -> None:
        self._statistics = core

    @staticmethod
    def load(path: str | os.PathLike[str]) -> Statistics:
        """Reads a file that `save` wrote. The result has the same bits, and still merges."""
        return Statistics(_core.Statistics.load(path_text(path, "load takes a path")))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a small NetCDF file, which xarray also opens."""
        self._statistics.save(path_text(path, "save takes a path"))

    def merge(self, *others: Statistics) -> Statistics:
        """The statistics of all these parts together, such as the shards of a series.

        Raises ValueError if they differ in their channels, levels, transforms, weights or tendency.
        """
        merged = self._statistics
        for other in others:
            if not isinstance(other, Statistics):
                raise TypeError(f"expected statistics, not {type_name(other)}")
            merged = merged.merge(other._statistics)
        return Statistics(merged)

    @property
    def mean(self) -> NDArray[np.float64]:
        """The mean, which is weighted if there are `weights`."""
        return np.array(self._statistics.mean())

    @property
    def std(self) -> NDArray[np.float64]:
        """The standard deviation, weighted like the mean, with `ddof=0`."""
        return np.array(self._statistics.std())

    @property
    def min(self) -> NDArray[np.float64]:
        """The least value."""
        return np.array(self._statistics.min())

    @property
    def max(self) -> NDArray[np.float64]:
        """The greatest value."""
        return np.array(self._statistics.max())

    @property
    def missing(self) -> NDArray[np.int64]:
        """How many values are missing, over all steps."""
        return np.array(self._statistics.missing(), np.int64)

    @property
    def tendency_std(self) -> NDArray[np.float64] | None:
        """The standard deviation of `x(t + tendency) - x(t)`, or None without a `tendency`."""
        stds = self._statistics.tendency_std()
        return None if stds is None else np.array(stds)

    @property
    def channels(self) -> dict[str, slice]:
        """The entries of each `Channel`, by its name."""
        return {name: slice(start, end) for name, start, end in self._statistics.channels()}

    @property
    def labels(self) -> list[str]:
        """A name for each entry, such as `T lev=500`."""
        return self._statistics.labels()

    @property
    def step_count(self) -> int:
        """The number of steps that were counted."""
        return self._statistics.step_count()

    @property
    def weights(self) -> str | None:
        """`area`, or the name of the variable that weighted the means and the deviations."""
        return self._statistics.weights()

    @property
    def tendency(self) -> int | str | None:
        """The offset of the tendency: a number of steps, or a duration."""
        text = self._statistics.tendency()
        return int(text) if text is not None and text[-1].isdigit() else text

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Statistics):
            return NotImplemented
        return self._statistics.to_bytes() == other._statistics.to_bytes()

    def __hash__(self) -> int:
        return hash(self._statistics.to_bytes())

    def __reduce__(self) -> tuple[Callable[[bytes], Statistics], tuple[bytes]]:
        return restore, (self._statistics.to_bytes(),)

    def __repr__(self) -> str:
        names = escape_controls(", ".join(self.channels))
        return f"<ncfeed.Statistics of {names} over {self.step_count} steps>"


def restore(saved: bytes) -> Statistics:
    """Stored pickles name this function, so it keeps its name and its module."""
    return Statistics(_core.Statistics.from_bytes(saved))
