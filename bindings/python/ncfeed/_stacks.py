"""`Stack` and `Forcing`: what one array of a training sample holds."""

from __future__ import annotations

import copy
import datetime
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from . import _core
from ._options import (
    Channel,
    Offset,
    offset_text,
    output_name,
    snapshot,
    to_channel_list,
    with_common_normalisation,
)
from ._statistics import Statistics

ForcingName: TypeAlias = Literal[
    "cos_zenith",
    "sin_time_of_day",
    "cos_time_of_day",
    "sin_time_of_year",
    "cos_time_of_year",
    "sin_latitude",
    "cos_latitude",
    "sin_longitude",
    "cos_longitude",
]


@dataclass(frozen=True)
class Forcing:
    """A channel that is computed on the device, from the time and each point's place.

    The time of day is local. `cos_zenith` is negative at night. Forcings are never normalised.
    """

    name: ForcingName


StackChannels: TypeAlias = str | Channel | Forcing | Iterable[str | Channel | Forcing]


class Stack:
    """One array of each sample, `[window, channel, ...grid]`: some channels on one grid.

    window: each frame's offset from the sample's step: a duration such as `"-6h"`, or an integer
        that counts selected steps. A number alone is that many frames, as in `Series.frames`.
    normalise, sentinel, output: in place of those of the whole sample.
    hold: a variable with other steps gives its last value, as daily data beside 6-hourly.
    axes: dimensions, such as members or lead times, that come between the batch and the window.
    """

    def __init__(
        self,
        channels: StackChannels,
        window: int | Offset | Iterable[Offset] = 1,
        *,
        normalise: tuple[float, float] | Statistics | None = None,
        sentinel: float | None = None,
        output: object = None,
        hold: bool = False,
        axes: str | Iterable[str] = (),
    ) -> None:
        is_single = isinstance(channels, str) or not isinstance(channels, Iterable)
        entries: Any = [channels] if is_single else channels
        self.channels: list[Channel | Forcing] = [copy_of_channel(entry) for entry in entries]
        self.window: list[Offset] = offsets_of(window)
        self.normalise: tuple[float, float] | Statistics | None = snapshot(normalise)
        self.sentinel = sentinel
        self.output = output
        self.hold = hold
        self.axes: list[str] = [axes] if isinstance(axes, str) else list(axes)

    def _engine_arguments(self, common_normalisation: object) -> _core._StackArguments:
        own = {"normalise": common_normalisation if self.normalise is None else self.normalise}

        def arguments_of(entry: Channel | Forcing) -> str | _core._ChannelArguments:
            if isinstance(entry, Forcing):
                return entry.name
            [channel], _ = with_common_normalisation([entry], own)
            return channel._engine_arguments()

        keywords = {
            "window": [offset_text(offset) for offset in self.window],
            "sentinel": self.sentinel,
            "output": None if self.output is None else output_name(self.output),
            "hold": self.hold,
            "axes": self.axes,
        }
        return [arguments_of(entry) for entry in self.channels], keywords

    def __repr__(self) -> str:
        return f"Stack({self.channels!r}, window={self.window!r})"


Stacks: TypeAlias = Mapping[str, Stack]


def copy_of_channel(entry: object) -> Channel | Forcing:
    if isinstance(entry, str):
        return Channel(entry)
    if isinstance(entry, Channel):
        return Channel(entry.variable, entry.name, **snapshot(entry.options))
    if isinstance(entry, Forcing):
        return entry
    raise TypeError(f"a channel is the name of a variable, a Channel or a Forcing, not {entry!r}")


def offsets_of(window: Any) -> list[Offset]:
    if isinstance(window, str | datetime.timedelta | np.timedelta64):
        return [window]
    if isinstance(window, Iterable):
        offsets = list(window)
        for offset in offsets:
            offset_text(offset)
        return offsets
    if window < 1:
        raise ValueError(f"a window cannot have {window} frames; for one offset, give [{window}]")
    return list(range(window))


def to_sample_contents(series: _core.Series, contents: Any) -> list[Channel | Forcing] | Stacks:
    """A copy of the first argument of `batches`: named stacks, or the channels of a plain batch."""
    if isinstance(contents, Stack):
        raise TypeError('give a stack a name, as in {"x": Stack(...)}')
    if isinstance(contents, Mapping) and any(isinstance(item, Stack) for item in contents.values()):
        for name, stack in contents.items():
            if not (isinstance(name, str) and name and isinstance(stack, Stack)):
                raise TypeError(f"expected a name and a Stack, not {name!r} and {stack!r}")
        return {name: copy.deepcopy(stack) for name, stack in contents.items()}
    if isinstance(contents, Mapping):
        return list(to_channel_list(series, contents))
    entries = [] if contents is None else Stack(contents).channels
    return entries or list(to_channel_list(series, None if contents is None else []))
