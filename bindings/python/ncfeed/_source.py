"""What all frames of one stream have in common."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from . import _core
from ._options import Channel, output_name
from ._steps import Steps


class Source:
    def __init__(
        self, channels: list[Channel], options: Mapping[str, Any], steps: _core.Steps
    ) -> None:
        self.channels = channels
        self.indices = {channel.name: index for index, channel in enumerate(channels)}
        self.is_raw = output_name(options.get("output")) == "raw"
        self.sentinel: float | None = options.get("sentinel")
        self.steps = Steps(steps)

    def index(self, name: str) -> int:
        if name not in self.indices:
            raise KeyError(f"no channel {name!r}; there are: {', '.join(self.indices)}")
        return self.indices[name]
