"""`Series.read`: one array now."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._arrays import Array, as_elements
from ._cache import device_name
from ._options import Channel, output_name, time_periods
from ._records import to_dtype

# All other keywords are those of a channel.
KEYWORDS_OF_READ = ["steps", "times", "sentinel", "threads"]
KEYWORDS_BY_DIMENSION = ["select", "pick", "at", "nearest", "between"]


def read(
    series: _core.Series, channel: str | Channel | None, device: object, options: Mapping[str, Any]
) -> NDArray[Any] | Array:
    if channel is None:
        channel = series.only_variable()
    if isinstance(channel, str):
        channel = Channel(channel)
    if not isinstance(channel, Channel):
        raise TypeError(f"read takes the name of one variable or one Channel, not {channel!r}")
    channel_options = {key: value for key, value in options.items() if value is not None}
    keywords = {key: channel_options.pop(key) for key in KEYWORDS_OF_READ if key in channel_options}
    if "times" in keywords:
        keywords["times"] = time_periods(keywords["times"])
    if "output" in channel_options:
        keywords["output"] = output_name(channel_options.pop("output"))
    arguments = with_options(channel, channel_options)._engine_arguments()
    if device is not None:
        return Array(series.read_onto(device_name(device), arguments, keywords), 0)
    return to_numpy(series.read(arguments, keywords))


def with_options(channel: Channel, options: dict[str, Any]) -> Channel:
    """Adds options to a channel. As in `frames`, the channel's own take precedence."""
    own: dict[str, Any] = {
        key: value for key, value in channel.options.items() if value is not None
    }
    selected = {name for key in KEYWORDS_BY_DIMENSION for name in own.get(key, {})}
    for key, value in options.items():
        if key in KEYWORDS_BY_DIMENSION and isinstance(value, Mapping):
            others = {name: item for name, item in value.items() if name not in selected}
            own[key] = others | dict(own.get(key, {}))
        elif key == "flip":
            own[key] = [*as_names(value), *as_names(own.get(key, []))]
        elif not (key.startswith("normalise") and channel._is_normalised()):
            own.setdefault(key, value)
    return Channel(channel.variable, channel.name, **own)


def as_names(names: Any) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def to_numpy(values: _core.Values) -> NDArray[Any]:
    """A writable view, which keeps `values` alive."""
    return as_elements(np.asarray(values), to_dtype(values.dtype())).reshape(values.shape())
