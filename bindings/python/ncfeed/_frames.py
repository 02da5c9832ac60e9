"""`Frames` and `Batches`: iterators that prefetch on background threads."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar, Unpack, cast

from . import _core
from ._background import BackgroundLoader
from ._batch import Batch, StackLayout
from ._frame import Frame, Run
from ._metadata import FrameMetadata
from ._options import (
    Channel,
    Channels,
    PlayOptions,
    engine_arguments,
    materialise_iterators,
    snapshot,
    to_channel_list,
    with_common_normalisation,
)
from ._records import Dimension, Skipped, to_dimensions
from ._stacks import Forcing, Stack, StackChannels, Stacks, to_sample_contents
from ._steps import Date, date_text

Item = TypeVar("Item", Frame, tuple[Frame, ...])
if TYPE_CHECKING:
    from typing_extensions import TypeVar as TypeVarWithDefault

    BatchItem = TypeVarWithDefault("BatchItem", Batch, dict[str, Batch], default=Batch)
else:
    BatchItem = TypeVar("BatchItem", Batch, dict[str, Batch])


class PrefetchIterator(BackgroundLoader):
    """The base of `Frames` and `Batches`. After an error, the next call retries the same item."""

    _engine: _core.Frames | _core.Batches

    def __iter__(self) -> Self:
        return self

    def __len__(self) -> int:
        """The number of items in one epoch of this shard."""
        return self._engine.epoch_len()

    def set_epoch(self, epoch: int) -> None:
        """Moves to the start of an epoch, counted from 0. Each epoch is shuffled differently."""
        self._engine.set_epoch(epoch)

    def position(self) -> str:
        """The position after the last item, as a line of text that any rank can resume from."""
        return self._engine.position()

    def resume(self, position: str) -> None:
        """Resumes from a saved position. Raises ValueError if it was saved from other frames.

        The world size may differ, and later files may have arrived.
        """
        self._engine.resume(position)

    def dimensions(self, channel: str) -> tuple[Dimension, ...]:
        """The dimensions of a channel's frames, from its first file."""
        return to_dimensions(self._engine.dimensions(channel))

    @property
    def skipped(self) -> list[Skipped]:
        """The files and steps that `on_bad_file` and `skip_absent` have left out of any epoch."""
        return [Skipped(**fields) for fields in self._engine.skipped()]

    @property
    def decodes_per_chunk(self) -> float:
        """About how often an epoch decompresses each chunk. If more than 1, the log says why."""
        return self._engine.decodes_per_chunk()

    def _summary(self) -> str:
        return f"{len(self)} in an epoch"


class Frames(PrefetchIterator, Generic[Item]):
    """Frames one after another, or tuples of them if there is a `window`. See `Series.frames`."""

    _engine: _core.Frames

    def __init__(
        self, series: _core.Series, channels: Channels, options: Mapping[str, Any]
    ) -> None:
        self._series = series
        self._channels = to_channel_list(series, channels)
        self._options = {key: snapshot(value) for key, value in options.items()}
        channel_list, options = with_common_normalisation(self._channels, self._options)
        self._engine = _core.Frames(series, engine_arguments(channel_list, options))
        self._has_windows = options.get("window") is not None
        super().__init__(self._engine, channel_list, options)

    def __next__(self) -> Item:
        return cast(Item, self._next_window(None))

    def poll(self, timeout: float = 0) -> Item | None:
        """The next item, or None after `timeout` seconds. Raises StopIteration at the end.

        A seek cancels an earlier one whose poll gave None. If it is polled and superseded in turn,
        polls may give the items of earlier seeks, until that of the last has been given. So a
        slider may seek and poll for each picture, and gets last the item that it sought last.
        """
        return cast(Item | None, self._next_window(timeout))

    def runs(self, max_frames: int | None = None) -> Iterator[Run]:
        """The coming frames in runs, with no copy. One call then serves many small frames.

        A run ends with its block or its epoch, and wherever the order does not go on to the next
        selected step. A `window` of several frames is refused.
        """
        return iter(lambda: self._next_run(max_frames), None)

    def switch(self, channels: Channels = None, **options: Unpack[PlayOptions]) -> None:
        """Goes on with other channels or options, and reuses the threads and the memory.

        What is not given stays, and None resets an option. The next item is the one nearest to
        the item that was last given or sought. After an error, nothing has changed.
        """
        if "window" in options:
            raise TypeError("switch cannot change the window, which is the type of the items")
        given = self._channels if channels is None else to_channel_list(self._series, channels)
        changes = {key: snapshot(value) for key, value in options.items()}
        merged = {**self._options, "reverse": self.reverse, **changes}
        channel_list, keywords = with_common_normalisation(given, merged)
        self._engine.switch(self._series, engine_arguments(channel_list, keywords))
        self._channels, self._options = given, merged
        self._metadata = FrameMetadata(channel_list, keywords, self._engine.steps())
        self.device, self.threads = self._engine.device(), self._engine.threads()

    def seek(self, step: int) -> int:
        """Moves to the window that starts nearest to `step`. Returns its step without waiting.

        A negative step counts from the end of the series, as in `steps`.
        """
        return self._engine.seek(max(step + len(self.steps), 0) if step < 0 else step)

    def seek_time(self, time: Date) -> int:
        """Like `seek`, to the step nearest to a time."""
        return self._engine.seek_time(date_text(time))

    @property
    def reverse(self) -> bool:
        """Whether iteration runs backwards. After a change, it continues from the last item."""
        return self._engine.is_reversed()

    @reverse.setter
    def reverse(self, reverse: bool) -> None:
        self._engine.set_reverse(reverse)

    def _next_run(self, max_frames: int | None) -> Run | None:
        run = self._engine.next_run(max_frames)
        return None if run is None else Run(self._metadata_with(run["steps"][-1]), **run)

    def _metadata_with(self, step: int) -> FrameMetadata:
        """The metadata, brought up to date if `step` has arrived since it was made."""
        if self._options.get("follow") and step >= len(self._metadata.steps):
            channels = self._metadata.channels
            self._metadata = FrameMetadata(channels, self._options, self._engine.steps())
        return self._metadata

    def _next_window(self, timeout: float | None) -> Frame | tuple[Frame, ...] | None:
        window = self._engine.next(timeout)
        if window is None:
            return None
        if not window:
            raise StopIteration
        metadata = self._metadata_with(window[-1]["step"])
        if self._has_windows:
            return tuple(Frame(metadata, **frame) for frame in window)
        return Frame(metadata, **window[0])


class Batches(PrefetchIterator, Generic[BatchItem]):
    """Samples stacked on the device, double-buffered. See `Series.batches`."""

    _engine: _core.Batches

    def __init__(
        self,
        series: _core.Series,
        channels: StackChannels | Stacks | None,
        size: int,
        options: Mapping[str, Any],
    ) -> None:
        contents = to_sample_contents(series, channels)
        self._has_stacks = isinstance(contents, Mapping)
        keywords = dict(options)
        stacks = contents if isinstance(contents, Mapping) else plain_stacks(contents, keywords)
        entries = contents if isinstance(contents, list) else all_channels(stacks)
        variables = [entry for entry in entries if isinstance(entry, Channel)]
        normalisation = materialise_iterators(keywords.get("normalise"))
        variables, keywords = with_common_normalisation(
            variables, {**keywords, "normalise": normalisation}
        )
        stack_arguments = [
            (name, stack._engine_arguments(normalisation)) for name, stack in stacks.items()
        ]
        arguments = engine_arguments([] if stacks else variables, keywords)
        self._engine = _core.Batches(series, arguments, size, stack_arguments)
        super().__init__(self._engine, variables, options)

    @cached_property
    def layouts(self) -> dict[str, StackLayout]:
        """The shape, channels and grid of each stack. Plain batches have one stack, named `""`."""
        return {stack["name"]: StackLayout(stack) for stack in self._engine.stacks()}

    def __next__(self) -> BatchItem:
        layouts = self.layouts
        leases = self._engine.next()
        if leases is None:
            raise StopIteration
        batches = {
            name: Batch(layout, lease, samples)
            for (name, layout), (lease, samples) in zip(layouts.items(), leases, strict=True)
        }
        return cast(BatchItem, batches if self._has_stacks else batches[""])


def plain_stacks(channels: list[Channel | Forcing], keywords: dict[str, Any]) -> Stacks:
    """Only a stack can have forcings. If there are any, the window moves from `keywords` to one."""
    if not any(isinstance(channel, Forcing) for channel in channels):
        return {}
    window, spacing = keywords.pop("window", None), keywords.pop("spacing", None)
    spacing = 1 if spacing is None else spacing
    offsets = range(0, (1 if window is None else window) * spacing, spacing)
    return {"": Stack(channels, offsets)}


def all_channels(stacks: Stacks) -> list[Channel | Forcing]:
    return [channel for stack in stacks.values() for channel in stack.channels]
