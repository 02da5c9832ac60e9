"""`Batch`, and the metadata that all batches of one stack share."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._arrays import Array
from ._records import Dimension, DType, to_dimensions, to_dtype
from ._steps import Steps


class StackLayout:
    """What the batches of one stack are like. `Batches.layouts` has one for each stack."""

    def __init__(self, description: _core._StackDescription) -> None:
        self.shape: tuple[int, ...] = tuple(description["shape"])
        """Of a full batch: `[batch, ...axes, window, channel, ...grid]`."""
        self.dtype: DType = to_dtype(description["dtype"])
        self.axes: tuple[str, ...] = tuple(description["axes"])
        """The names of the dimensions between the batch and the window."""
        self.channels: dict[str, slice] = {
            name: slice(start, end) for name, start, end in description["channels"]
        }
        """Where each channel's levels lie along `channel`."""
        self.grid: tuple[Dimension, ...] = to_dimensions(description["grid"])
        """The dimensions of the grid, with their coordinates, before it is cropped."""
        self.steps = Steps(description["steps"])
        """All steps of the first channel that is not static. A batch's `steps` count these."""

    @property
    def plane_count(self) -> int:
        """The length of the axis `channel`, which has a plane for each level of each channel."""
        return self.shape[len(self.axes) + 2]

    def _steps_of(self, samples: _core._BatchSamples) -> NDArray[np.int64]:
        window_len = self.shape[len(self.axes) + 1]
        return np.frombuffer(samples["steps"], np.int64).reshape(-1, window_len).copy()

    def __repr__(self) -> str:
        return f"<ncfeed.StackLayout: {self.dtype} {self.shape}>"


class Batch(Array):
    """Windows in one array of shape `[batch, window, channel, ...grid]`."""

    def __init__(
        self, layout: StackLayout, lease: _core.Lease, samples: _core._BatchSamples
    ) -> None:
        super().__init__(lease, 0)
        self._layout = layout
        self.steps: NDArray[np.int64] = layout._steps_of(samples)
        """The step of each frame, with shape `[batch, window]`."""
        self.origins: dict[str, NDArray[np.int64]] = {
            name: np.array(indices, np.int64) for name, indices in samples["origins"]
        }
        """For each dimension that is cropped or drawn, each sample's first index along it."""
        self.epoch = samples["epoch"]

    @property
    def times(self) -> NDArray[Any] | None:
        """The time of each of `steps`, in the form of `Steps.times`."""
        times: NDArray[Any] | None = self._layout.steps._times_of(self.steps)
        return times

    @property
    def channels(self) -> dict[str, slice]:
        """Where each channel's levels lie along `channel`."""
        return dict(self._layout.channels)

    def __repr__(self) -> str:
        return f"<ncfeed.Batch: {self._summary()}>"
