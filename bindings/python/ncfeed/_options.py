"""`Channel`, and the keyword options for loading. The engine validates their values."""

from __future__ import annotations

import copy
import datetime
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict, Unpack

import numpy as np

from . import _core
from ._cache import Cache, device_name
from ._statistics import Statistics
from ._steps import Date, date_text

Period: TypeAlias = Date | Sequence[Date | int | None] | slice


class Region(TypedDict, total=False):
    """The part of each dimension to load. Only the chunks that overlap it are read."""

    select: Mapping[str, slice | range] | None
    """A range of indices."""
    pick: Mapping[str, int | Iterable[int]] | None
    """These indices, in this order. The dimension stays, even for one."""
    at: Mapping[str, float | str | Iterable[float] | Iterable[str]] | None
    """The points with these coordinate values or labels, in this order."""
    nearest: Mapping[str, float | Iterable[float]] | None
    """The nearest point to each of these coordinate values."""
    stations: Mapping[str, tuple[float, float]] | Iterable[tuple[float, float]] | None
    """Latitudes and longitudes, with or without names. The nearest cell of each is kept, along a
    last dimension `station` that replaces the horizontal ones."""
    between: Mapping[str, tuple[float | None, float | None]] | None
    """The points between two coordinate values, inclusive; an end may be `None`. Longitudes with
    both ends may wrap around."""
    flip: str | Iterable[str] | None
    """Dimensions to reverse."""


class ChannelOptions(Region, total=False):
    clamp: tuple[float | None, float | None] | None
    """The least and the greatest value, or None for no bound. It comes first."""
    log1p: bool | None
    """Takes `log(1 + x)` after the clamp and before normalising. Below -1 it gives missing."""
    normalise: tuple[float, float] | Statistics | None
    """A mean and a standard deviation, or statistics that have them for each level under the
    channel's name: frames hold `(x - mean) / std`."""
    normalise_along: tuple[str, Iterable[float], Iterable[float]] | None
    """A dimension, and a mean and a standard deviation for each of its selected levels."""
    output: object
    """The type of this channel, in place of the loader's `output`."""
    range: tuple[float, float] | None
    """The values of the least and the greatest code of `u8` and `u16` output. It comes last."""
    static: bool | None
    """Whether to load only the first step, once. The default for a variable without steps or times.
    """


class LoadOptions(TypedDict, total=False):
    """The options that frames and buffers share."""

    device: object
    """`"auto"` (the default), `"host"`, `"cuda:N"`, or a `torch.device`."""
    output: object
    """`"f32"` (the default), `"f64"`, `"f16"`, `"bf16"` or `"raw"`; `"u8"` or `"u16"` for
    channels that have a `range`; or such a dtype."""
    sentinel: float | None
    """The value that replaces missing values, instead of NaN."""
    memory: int | None
    """The budget of device memory in bytes: by default 4 GiB, or 8 for remote files, and at most a
    quarter of what is free. A larger job takes what it needs, up to half of what is free."""
    threads: int | None
    """The number of threads that read and decompress: by default one for each core."""
    reads: int | None
    """The maximum number of reads in flight on high-latency storage."""
    share_node: tuple[int, int] | None
    """This process's rank on its node, and the number of ranks that share the node's cores."""
    inflate: Literal["auto", "cpu", "gpu"] | None
    verify_checksums: bool | None
    """False lets inflating stop after a chunk's last wanted value, so damage can go unnoticed."""
    transfer: Literal["pageable", "pinned", "in-place", "zero-copy", "unified"] | None
    placement: str | None
    """Where threads run: `"near"` the GPU (the default), `"any"`, or CPUs such as `"0-7,16"`."""


class ReadOptions(ChannelOptions, total=False):
    """The options of `Series.read`: those of a `Channel`, and these."""

    steps: slice | range | Iterable[int] | None
    """The steps to read: a range, or a list in any order."""
    times: Period | Sequence[Period] | None
    """Keeps the steps in a period such as `"2020-02"`, between a pair of periods, inclusive, or in
    any of a list of such pairs. It is an error if there is none."""
    sentinel: float | None
    """The value that replaces missing values, instead of NaN."""
    threads: int | None
    """The most threads that work on the read: by default one for each core."""


class WindowOptions(Region, LoadOptions, total=False):
    """The options that `Series.frames`, `Series.batches` and `torch.Loader` share."""

    normalise: tuple[float, float] | Statistics | None
    """As for a `Channel`, for every channel that has no normalisation of its own."""
    steps: slice | range | Iterable[int] | None
    """The steps to load: a range, or a list in any order."""
    times: Period | Sequence[Period] | None
    """Keeps the steps in a period such as `"2020-02"`, between a pair of periods, inclusive, or in
    any of a list of such pairs."""
    spacing: int | None
    """The distance between the frames of a window, in selected steps."""
    hop: int | None
    """The distance between the starts of consecutive windows, in selected steps."""
    skip_gaps: bool | None
    """Leaves out windows that cross a gap or a repeat in time."""
    reverse: bool | None
    seed: int | None
    """The seed of the shuffle and of crops. 0 by default. Do not pair two loaders by giving both
    one seed: other channels or windows give another order. Use stacks."""
    shard: tuple[int, int] | None
    """A rank and a world size: takes one of that many disjoint parts of each epoch."""
    equal_shards: bool | None
    """Whether all shards have the same length (the default). If not, no window is dropped."""
    on_bad_file: Literal["stop", "skip"] | None
    skip_absent: bool | None
    cache: Cache | None
    reuse_between_epochs: bool | None
    crop: Mapping[str, int] | None
    """For batches: the size of each sample's random crop, in the first stack that has each
    dimension. The other stacks cover the same area."""
    crops_per_frame: int | None
    """How many samples an epoch takes from the same frames, each with another crop."""
    draw: str | Iterable[str] | None
    """For batches: dimensions, such as members or lead times, of which each index is a sample."""
    ensemble: Iterable[str] | None
    """For batches: joined series that are members of an ensemble, and form a dimension `member`."""


Shuffle: TypeAlias = bool | Literal["auto", "blocks", "exact"] | None


class PlayOptions(WindowOptions, total=False):
    shuffle: Shuffle
    """`"blocks"` decompresses each chunk once, and `"exact"` is uniform. True means `"auto"`, which
    takes blocks where they mix well."""
    looping: bool | None
    """Whether to continue into the next epoch after each one, without end."""
    follow: bool | None
    """For frames: whether to wait at the last step for those that a running program adds."""


def materialise_iterators(value: Any) -> Any:
    """Replaces iterators with lists, recursively, since an iterator can be read only once."""
    if isinstance(value, Mapping):
        return {key: materialise_iterators(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(map(materialise_iterators, value))
    return list(value) if isinstance(value, Iterator) else value


def snapshot(value: Any) -> Any:
    """A copy of an option that can be read again and again, whatever the caller changes later."""
    if isinstance(value, Mapping):
        return {key: snapshot(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(map(snapshot, value))
    if hasattr(value, "shape"):  # An array or a tensor.
        return copy.deepcopy(value)
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | range):
        return list(value)
    return value


class Channel:
    """A variable with its own region and scaling. `name` lets one variable be in two channels.

    Channel("z", at={"level": [850, 500]}, normalise_along=("level", means, stds))
    """

    def __init__(
        self, variable: str, name: str | None = None, **options: Unpack[ChannelOptions]
    ) -> None:
        self.variable = variable
        self.name = variable if name is None else name
        self.options: ChannelOptions = materialise_iterators(options)
        """The channel's keyword options, as a dict."""

    def _engine_arguments(self) -> tuple[str, dict[str, Any]]:
        keywords: dict[str, Any] = {"name": self.name, **self.options}
        if isinstance(keywords.get("normalise"), Statistics):
            keywords["normalise"] = keywords["normalise"]._statistics
        if keywords.get("output") is not None:
            keywords["output"] = output_name(keywords["output"])
        return self.variable, keywords

    def _is_normalised(self) -> bool:
        return any(self.options.get(key) is not None for key in ["normalise", "normalise_along"])

    def __repr__(self) -> str:
        name = [] if self.name == self.variable else [f"name={self.name!r}"]
        options = [f"{key}={value!r}" for key, value in self.options.items()]
        return f"Channel({', '.join([repr(self.variable), *name, *options])})"


Channels: TypeAlias = str | Channel | Iterable[str | Channel] | None
"""Variables or channels. None is the series' one data variable."""


def to_channel_list(series: _core.Series, channels: Channels) -> list[Channel]:
    if channels is None:
        channels = series.only_variable()
    if isinstance(channels, Mapping):
        check_is_of_variables(series, channels)
    channel_list = [channels] if isinstance(channels, str | Channel) else list(channels)
    if not channel_list:
        raise ValueError("no channel is named")
    for channel in channel_list:
        if not isinstance(channel, str | Channel):
            raise TypeError(f"a channel is the name of a variable or a Channel, not {channel!r}")
    return [Channel(channel) if isinstance(channel, str) else channel for channel in channel_list]


def check_is_of_variables(series: _core.Series, mapping: Mapping[Any, Any]) -> None:
    """A dict stands for its keys. One whose keys are no variables was probably meant as stacks."""
    for name in mapping:
        try:
            if isinstance(name, str):
                series.dimensions((name, {}))
        except KeyError as error:
            error.add_note("Only batches and Loader take a dict of arrays, each a Stack.")
            raise


def with_common_normalisation(
    channels: list[Channel], options: Mapping[str, Any]
) -> tuple[list[Channel], dict[str, Any]]:
    """Moves the keyword `normalise` to the channels that have no normalisation of their own."""
    keywords = dict(options)
    common: ChannelOptions = {"normalise": materialise_iterators(keywords.pop("normalise", None))}

    def normalised(channel: Channel) -> Channel:
        if common["normalise"] is None or channel._is_normalised():
            return channel
        return Channel(channel.variable, channel.name, **channel.options | common)

    return [normalised(channel) for channel in channels], keywords


Offset: TypeAlias = int | str | datetime.timedelta | np.timedelta64
"""A number of selected steps, or a duration such as `"6h"`."""


def offset_text(offset: Offset) -> str:
    if isinstance(offset, str):
        return offset
    if isinstance(offset, datetime.timedelta):
        return f"{offset // datetime.timedelta(microseconds=1)}us"
    if isinstance(offset, np.timedelta64):
        return str(offset)  # Such as `6 hours`.
    if isinstance(offset, bool) or not hasattr(offset, "__index__"):
        raise TypeError(f'expected a number of steps or a duration such as "6h", not {offset!r}')
    return str(operator.index(offset))


def output_name(output: Any) -> str:
    name = np.dtype(output).name if isinstance(output, type) else str(output)
    return name.removeprefix("torch.").replace("float", "f").replace("uint", "u")


def time_periods(times: Any) -> list[list[str | None]]:
    """The first and the last date of each period. A list of two dates is a pair, as in YAML."""
    has_periods = isinstance(times, list | tuple) and any(map(is_pair, times))
    if has_periods or (isinstance(times, list) and len(times) != 2):
        return [time_bounds(period) for period in times]
    return [time_bounds(times)]


def is_pair(times: object) -> bool:
    return isinstance(times, list | tuple | slice)


def time_bounds(times: Any) -> list[str | None]:
    if isinstance(times, slice):
        if times.step is not None:
            raise ValueError("times: a slice of dates takes no step; use steps or hop")
        times = (times.start, times.stop)
    if isinstance(times, list):
        # YAML reads a year as a number.
        times = [f"{bound:04}" if type(bound) is int else bound for bound in times]
    bounds = times if is_pair(times) else (times, times)
    return [None if bound is None else date_text(bound) for bound in bounds]


def engine_arguments(
    channels: list[Channel], options: Mapping[str, Any]
) -> tuple[list[tuple[str, dict[str, Any]]], str, dict[str, Any]]:
    """Converts channels and options into the engine's arguments: channels, device and keywords."""
    keywords = {key: value for key, value in options.items() if value is not None}
    device = device_name(keywords.pop("device", "auto"))
    if "output" in keywords:
        keywords["output"] = output_name(keywords["output"])
    if "times" in keywords:
        keywords["times"] = time_periods(keywords["times"])
    if isinstance(keywords.get("cache"), Cache):
        device = keywords["cache"].device if device == "auto" else device
        keywords["cache"] = keywords["cache"]._cache
    if shuffle := keywords.pop("shuffle", None):
        mode = shuffle if isinstance(shuffle, str) else "auto"
        keywords["shuffle"] = (mode, keywords.get("seed", 0))
    return [channel._engine_arguments() for channel in channels], device, keywords
