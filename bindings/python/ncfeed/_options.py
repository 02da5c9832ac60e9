"""Channels, and the keywords that say what is streamed and how. The engine checks their values."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, TypeAlias, TypedDict, Unpack

import numpy as np

from . import _core
from ._cache import Cache, device_name
from ._steps import Date, date_text


class Region(TypedDict, total=False):
    """What is kept of each dimension. Only chunks that touch it are read."""

    select: Mapping[str, slice | range] | None
    """A range of indices."""
    pick: Mapping[str, int | Iterable[int]] | None
    """These indices, in this order. The dimension stays, even for one."""
    at: Mapping[str, float | Iterable[float]] | None
    """The points with these coordinate values, in this order."""
    between: Mapping[str, tuple[float, float]] | None
    """The points between two coordinate values, both included. Longitudes may cross the seam."""
    flip: str | Iterable[str] | None
    """Dimensions to reverse."""


class ChannelOptions(Region, total=False):
    normalise: tuple[float, float] | None
    """A mean and a standard deviation: frames hold `(x - mean) / std`."""
    normalise_along: tuple[str, Iterable[float], Iterable[float]] | None
    """A dimension, and a mean and a deviation for each level that is kept of it."""
    static: bool | None
    """Whether it is loaded once, at its first step. By default one without steps or times is."""


class LoadOptions(TypedDict, total=False):
    """What frames and buffers both take."""

    device: object
    """`"auto"` (the default), `"host"`, `"cuda:N"`, or a `torch.device`."""
    output: object
    """`"f32"` (the default), `"f64"`, `"f16"`, `"bf16"` or `"raw"`; or such a dtype."""
    sentinel: float | None
    """What missing values become, in place of NaN."""
    memory: int | None
    """The budget of device memory in bytes: by default 4 GiB, or a quarter of what is free."""
    threads: int | None
    """Reader threads: by default one for each core."""
    reads: int | None
    """The most reads in flight, while storage is slow to answer."""
    share_node: tuple[int, int] | None
    """This process's rank on its machine, and how many share the machine's cores."""
    inflate: Literal["auto", "cpu", "gpu"] | None
    transfer: Literal["pageable", "pinned", "in-place", "zero-copy", "unified"] | None
    placement: str | None
    """Where readers run: `"near"` the GPU (the default), `"any"`, or CPUs such as `"0-7,16"`."""


class WindowOptions(Region, LoadOptions, total=False):
    """What every way of playing steps takes."""

    steps: slice | range | Iterable[int] | None
    """The chosen steps: a range of them, or a list in any order."""
    times: Date | tuple[Date | None, Date | None] | slice | None
    """Keeps the steps in a period such as `"2020-02"`, or from one through another."""
    spacing: int | None
    """How many chosen steps one frame of a window is from the next."""
    hop: int | None
    """How many chosen steps one window starts after the last."""
    skip_gaps: bool | None
    """Leaves out windows that cross a gap or a repeat in time."""
    reverse: bool | None
    seed: int | None
    """Of the shuffle. 0 by default."""
    shard: tuple[int, int] | None
    """A rank and a world size: takes one of that many disjoint parts of each epoch."""
    equal_shards: bool | None
    """Whether shards have one length (the default), or else give every window once."""
    on_bad_file: Literal["stop", "skip"] | None
    cache: Cache | None
    reuse_between_epochs: bool | None


Shuffle: TypeAlias = bool | Literal["blocks", "exact"] | None


class PlayOptions(WindowOptions, total=False):
    shuffle: Shuffle
    """True is `"blocks"`, which decodes each chunk once. With `"exact"`, any order is as likely."""
    looping: bool | None
    """Whether the next epoch follows each, without end."""


def settled(value: Any) -> Any:
    """With lists in place of iterators, which would be empty at their second use."""
    if isinstance(value, Mapping):
        return {key: settled(own) for key, own in value.items()}
    if isinstance(value, tuple):
        return tuple(map(settled, value))
    return list(value) if isinstance(value, Iterator) else value


class Channel:
    """A variable with its own region and scaling. `name` lets one variable be in two channels.

    Channel("z", at={"level": [850, 500]}, normalise_along=("level", means, stds))
    """

    def __init__(
        self, variable: str, name: str | None = None, **options: Unpack[ChannelOptions]
    ) -> None:
        self.variable = variable
        self.name = variable if name is None else name
        self.options: ChannelOptions = settled(options)
        """Its keywords, as a dict."""

    def _spec(self) -> tuple[str, dict[str, Any]]:
        return self.variable, {"name": self.name, **self.options}

    def __repr__(self) -> str:
        name = [] if self.name == self.variable else [f"name={self.name!r}"]
        options = [f"{key}={value!r}" for key, value in self.options.items()]
        return f"Channel({', '.join([repr(self.variable), *name, *options])})"


Channels: TypeAlias = str | Channel | Iterable[str | Channel] | None
"""Variables or channels. None is the series' one data variable."""


def channels_of(series: _core.Series, channels: Channels) -> list[Channel]:
    if channels is None:
        channels = series.only_variable()
    listed = [channels] if isinstance(channels, str | Channel) else list(channels)
    if not listed:
        raise ValueError("no channel is named")
    for own in listed:
        if not isinstance(own, str | Channel):
            raise TypeError(f"a channel is the name of a variable or a Channel, not {own!r}")
    return [Channel(own) if isinstance(own, str) else own for own in listed]


def output_name(output: Any) -> str:
    name = np.dtype(output).name if isinstance(output, type) else str(output)
    return name.removeprefix("torch.").replace("float", "f")


def period(times: Any) -> list[str | None]:
    if isinstance(times, slice):
        if times.step is not None:
            raise ValueError("times: a slice of dates takes no step; use steps or hop")
        times = (times.start, times.stop)
    ends = times if isinstance(times, tuple) else (times, times)
    return [None if end is None else date_text(end) for end in ends]


def for_engine(
    channels: list[Channel], options: Mapping[str, Any]
) -> tuple[list[tuple[str, dict[str, Any]]], str, dict[str, Any]]:
    """Puts Python's ways of saying a thing into the engine's."""
    own = {key: value for key, value in options.items() if value is not None}
    device = device_name(own.pop("device", "auto"))
    if "output" in own:
        own["output"] = output_name(own["output"])
    if "times" in own:
        own["times"] = period(own["times"])
    if isinstance(own.get("cache"), Cache):
        device = own["cache"].device if device == "auto" else device
        own["cache"] = own["cache"]._cache
    if shuffle := own.pop("shuffle", None):
        own["shuffle"] = (shuffle if isinstance(shuffle, str) else "blocks", own.get("seed", 0))
    own.pop("seed", None)
    return [channel._spec() for channel in channels], device, own
