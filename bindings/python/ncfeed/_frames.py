"""Frames and batches, loaded ahead of their use."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Generic, Self, TypeVar, cast

from . import _core
from ._arrays import Batch
from ._frame import Frame
from ._options import Channels, channels_of, for_engine
from ._records import Dimension, Skipped, dimensions_of
from ._running import Running
from ._steps import Date, date_text

Item = TypeVar("Item", Frame, tuple[Frame, ...])


class Player(Running):
    """An iterator that an error does not move on: the next call tries the same place again."""

    _engine: _core.Frames | _core.Batches

    def __iter__(self) -> Self:
        return self

    def __len__(self) -> int:
        """How many one epoch of this shard has."""
        return self._engine.epoch_len()

    def set_epoch(self, epoch: int) -> None:
        """Goes to the start of an epoch. A shuffle gives each its own order; the first is 0."""
        self._engine.set_epoch(epoch)

    def position(self) -> str:
        """The place after what was given last, as a line of text that any rank can resume."""
        return self._engine.position()

    def resume(self, position: str) -> None:
        """Goes on from a saved position, or raises ValueError if that is of other frames."""
        self._engine.resume(position)

    def dimensions(self, channel: str) -> tuple[Dimension, ...]:
        """Those of a channel's frames, as its first file has them."""
        return dimensions_of(self._engine.dimensions(channel))

    @property
    def skipped(self) -> list[Skipped]:
        """What `on_bad_file="skip"` has left out so far."""
        return [Skipped(*own) for own in self._engine.skipped()]

    @property
    def decodes_per_chunk(self) -> float:
        """About how often one epoch decodes each chunk. The log says why, if it is more than 1."""
        return self._engine.decodes_per_chunk()

    def _summary(self) -> str:
        return f"{len(self)} in an epoch"


class Frames(Player, Generic[Item]):
    """Frames one after another, or tuples of them if there is a `window`. See `Series.frames`."""

    _engine: _core.Frames

    def __init__(
        self, series: _core.Series, channels: Channels, options: Mapping[str, Any]
    ) -> None:
        listed = channels_of(series, channels)
        self._engine = _core.Frames(series, for_engine(listed, options))
        self._has_windows = options.get("window") is not None
        super().__init__(self._engine, listed, options)

    def __next__(self) -> Item:
        return cast(Item, self._take(None))

    def poll(self, timeout: float = 0) -> Item | None:
        """The next if it is there within `timeout` seconds, else None. StopIteration at the end."""
        return cast(Item | None, self._take(timeout))

    def seek(self, step: int) -> int:
        """Makes the window next that starts nearest to `step`, and gives its step at once."""
        return self._engine.seek(step)

    def seek_time(self, time: Date) -> int:
        """As `seek`, to the step nearest to a time."""
        return self._engine.seek_time(date_text(time))

    @property
    def reverse(self) -> bool:
        """Whether play goes backwards. After a change it goes on from what was given last."""
        return self._engine.is_reversed()

    @reverse.setter
    def reverse(self, reverse: bool) -> None:
        self._engine.set_reverse(reverse)

    def _take(self, timeout: float | None) -> Frame | tuple[Frame, ...] | None:
        window = self._engine.next(timeout)
        if window is None:
            return None
        if not window:
            raise StopIteration
        if self._has_windows:
            return tuple(Frame(self._source, *frame) for frame in window)
        return Frame(self._source, *window[0])


class Batches(Player):
    """Windows stacked on the device, in two buffers that take turns. See `Series.batches`."""

    _engine: _core.Batches

    def __init__(
        self, series: _core.Series, channels: Channels, size: int, options: Mapping[str, Any]
    ) -> None:
        listed = channels_of(series, channels)
        self._engine = _core.Batches(series, for_engine(listed, options), size)
        super().__init__(self._engine, listed, options)

    def __next__(self) -> Batch:
        return self._next_in(None)

    def _next_in(self, epoch: int | None) -> Batch:
        batch = self._engine.next(epoch)
        if batch is None:
            raise StopIteration
        return Batch(self._source, *batch)
