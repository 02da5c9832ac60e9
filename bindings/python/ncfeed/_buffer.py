"""`GpuBuffer`: loads into slots that the caller manages."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Unpack

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._background import BackgroundLoader
from ._frame import DataHandle
from ._options import Channels, LoadOptions, engine_arguments, to_channel_list
from ._series import Series, core_series


@dataclass(frozen=True)
class Size:
    """The amount of data that loading a file produces."""

    steps: int
    nbytes: int


class Ticket:
    """Identifies one load. Yields its data, or raises CancelledError if it was superseded."""

    def __init__(self, buffer: GpuBuffer, ticket: _core.Ticket) -> None:
        self._buffer = buffer
        self._ticket = ticket

    def handle(self, timeout: float | None = None) -> DataHandle:
        """Waits as `GpuBuffer.handle` does."""
        return DataHandle(self._buffer._metadata, **self._ticket.handle(timeout))

    def try_handle(self) -> DataHandle | None:
        """Polls as `GpuBuffer.try_handle` does."""
        handle = self._ticket.try_handle()
        return None if handle is None else DataHandle(self._buffer._metadata, **handle)

    def cancel(self) -> None:
        """Stops the load, unless it has finished or been superseded."""
        self._ticket.cancel()


class GpuBuffer(BackgroundLoader):
    """Loads steps into numbered slots of device memory, in the background.

    A load starts only when no handle, field or tensor of its slot is alive, and their kernels have
    run. By default there are 3 `slots`, and `slot_steps` is the length of the longest file.
    """

    def __init__(
        self,
        series: Series,
        channels: Channels = None,
        *,
        slots: int | None = None,
        slot_steps: int | None = None,
        **options: Unpack[LoadOptions],
    ) -> None:
        engine_series = core_series(series)
        channel_list = to_channel_list(engine_series, channels)
        keywords = {**options, "slots": slots, "slot_steps": slot_steps}
        self._engine = _core.GpuBuffer(engine_series, engine_arguments(channel_list, keywords))
        super().__init__(self._engine, channel_list, options)
        self.slots, self.slot_steps = self._engine.slots()

    def __len__(self) -> int:
        """The number of slots."""
        return self.slots

    def load_file(self, file: int, slot: int) -> Ticket:
        """Starts loading all steps of a file, numbered as in `steps.files`, and returns at once."""
        return Ticket(self, self._engine.load_file(file, slot))

    def load_steps(self, steps: slice | range, slot: int) -> Ticket:
        """Starts loading steps, which may lie in several files, and returns at once."""
        return Ticket(self, self._engine.load_steps(steps, slot))

    def handle(self, slot: int, timeout: float | None = None) -> DataHandle:
        """Waits until the slot is valid, and leases it.

        If an earlier lease blocks the load, raises LeasedError immediately. With a `timeout` in
        seconds, also waits for that lease to end, and raises TimeoutError when the time is up.
        """
        return DataHandle(self._metadata, **self._engine.handle(slot, timeout))

    def try_handle(self, slot: int) -> DataHandle | None:
        """Leases the slot if it is valid now."""
        handle = self._engine.try_handle(slot)
        return None if handle is None else DataHandle(self._metadata, **handle)

    def size(self, file: int) -> Size:
        """The amount of data that loading a file produces. The query does not wait for loads."""
        return Size(*self._engine.size(file))

    def axis(self, file: int, name: str) -> NDArray[np.float64]:
        """A coordinate of a file, or any variable of one dimension, decoded."""
        return np.array(self._engine.axis(file, name), np.float64)

    def _summary(self) -> str:
        return f"{self.slots} slots of {self.slot_steps} steps"
