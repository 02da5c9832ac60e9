"""Slots under the caller's control."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Unpack

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._frame import DataHandle
from ._options import Channels, LoadOptions, channels_of, for_engine
from ._running import Running
from ._series import Series, engine_of


@dataclass(frozen=True)
class Size:
    """How much loading a file gives."""

    steps: int
    nbytes: int


class Ticket:
    """Gives the data of the load that returned it, or CancelledError if that was superseded."""

    def __init__(self, buffer: GpuBuffer, ticket: _core.Ticket) -> None:
        self._buffer = buffer
        self._ticket = ticket

    def handle(self, timeout: float | None = None) -> DataHandle:
        """Waits as `GpuBuffer.handle` does."""
        return DataHandle(self._buffer._source, *self._ticket.handle(timeout))

    def try_handle(self) -> DataHandle | None:
        """Polls as `GpuBuffer.try_handle` does."""
        handle = self._ticket.try_handle()
        return None if handle is None else DataHandle(self._buffer._source, *handle)

    def cancel(self) -> None:
        """Stops the load, unless it has finished or been superseded."""
        self._ticket.cancel()


class GpuBuffer(Running):
    """Loads steps into numbered slots of device memory, in the background.

    A load starts only when no handle, field or tensor of its slot is alive, and their kernels have
    run. There are 3 `slots` by default, and `slot_steps` are those of the longest file.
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
        scan = engine_of(series)
        listed = channels_of(scan, channels)
        own = {**options, "slots": slots, "slot_steps": slot_steps}
        self._engine = _core.GpuBuffer(scan, for_engine(listed, own))
        super().__init__(self._engine, listed, options)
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

        If an earlier lease holds the load up, that is a LeasedError at once. With a `timeout` in
        seconds it waits for the lease too, and then raises TimeoutError.
        """
        return DataHandle(self._source, *self._engine.handle(slot, timeout))

    def try_handle(self, slot: int) -> DataHandle | None:
        """Leases the slot if it is valid now."""
        handle = self._engine.try_handle(slot)
        return None if handle is None else DataHandle(self._source, *handle)

    def size(self, file: int) -> Size:
        """How much loading a file gives. The answer does not queue behind loads."""
        return Size(*self._engine.size(file))

    def axis(self, file: int, name: str) -> NDArray[np.float64]:
        """A coordinate of a file, or any variable of one dimension, decoded."""
        return np.array(self._engine.axis(file, name), np.float64)

    def _summary(self) -> str:
        return f"{self.slots} slots of {self.slot_steps} steps"
