"""What all frames of one stream have in common."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from . import _core
from ._options import Channel, output_name
from ._records import variable_of
from ._steps import Steps


class Source:
    def __init__(
        self,
        series: _core.Series,
        channels: list[Channel],
        options: Mapping[str, Any],
        steps: _core.Steps,
    ) -> None:
        self.series = series
        self.channels = channels
        self.indices = {channel.name: index for index, channel in enumerate(channels)}
        self.is_raw = output_name(options.get("output")) == "raw"
        self.steps = Steps(steps)

    def index(self, name: str) -> int:
        if name not in self.indices:
            raise KeyError(f"no channel {name!r}; there are: {', '.join(self.indices)}")
        return self.indices[name]

    def attributes(self, index: int) -> dict[str, Any]:
        """Those of a channel's variable that still hold for its frames."""
        channel = self.channels[index]
        attributes = variable_of(self.series.variable(channel.variable)).attributes
        if self.is_raw:
            return dict(attributes)
        is_scaled = channel.options.get("normalise") or channel.options.get("normalise_along")
        kept = ["long_name"] if is_scaled else ["long_name", "standard_name", "units"]
        return {name: attributes[name] for name in kept if name in attributes}
