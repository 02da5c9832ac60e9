"""`Reducer`: the range and the histogram of frames, computed where they lie."""

from __future__ import annotations

import operator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._arrays import Field


@dataclass(frozen=True)
class Summary:
    """Statistics of one frame. `min`, `max` and `mean` are None if all values are missing."""

    min: float | None
    max: float | None
    mean: float | None
    sum: float
    missing: int


@dataclass(frozen=True, eq=False)
class Histogram:
    """The counts of one frame's values in bins that divide `range` evenly, its ends included."""

    range: tuple[float, float]
    counts: NDArray[np.int64] = field(repr=False)
    below: int
    above: int
    missing: int


class Reducer:
    """Summarises fields of any type, on a stream of the first field's device. Keep one.

    Codes of `u8` and `u16` output count as the values that they stand for. A field may be dropped
    as soon as its reduction is started. Each result is given once, in the order of the starts.
    """

    def __init__(self) -> None:
        self._reducer = _core.Reducer()

    def start(self, field: Field) -> None:
        """Queues a `Summary` of each frame of the field."""
        self._reducer.start(*lease_and_index(field))

    def finish(self) -> list[Summary]:
        """Waits for the summaries that were started."""
        return [Summary(**fields) for fields in self._reducer.summaries(True)]

    def poll(self) -> list[Summary]:
        """The summaries that have arrived. It does not wait, but fetches for a later call."""
        return [Summary(**fields) for fields in self._reducer.summaries(False)]

    def start_histogram(self, field: Field, range: tuple[float, float], bins: int = 256) -> None:
        """Queues a `Histogram` of each frame of the field, with up to 4096 bins."""
        low, high = range
        if operator.index(bins) < 0:
            raise ValueError(f"a histogram cannot have {bins} bins")
        self._reducer.start_histogram(*lease_and_index(field), low, high, bins)

    def finish_histograms(self) -> list[Histogram]:
        """As `finish`, for histograms."""
        return self._histograms(waits=True)

    def poll_histograms(self) -> list[Histogram]:
        """As `poll`, for histograms."""
        return self._histograms(waits=False)

    def _histograms(self, waits: bool) -> list[Histogram]:
        found = self._reducer.histograms(waits)
        for fields in found:
            fields["counts"] = np.array(fields["counts"], np.int64)
        return [Histogram(**fields) for fields in found]


def lease_and_index(field: Field) -> tuple[_core.Lease, int]:
    if not isinstance(field, Field):
        raise TypeError(f'expected a field, such as frame["T"], not {field!r}')
    return field._lease, field._index
