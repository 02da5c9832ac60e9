"""The metadata that all frames of one `Frames`, `Batches` or `GpuBuffer` share."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from . import _core
from ._options import Channel, output_name
from ._steps import Steps


class FrameMetadata:
    def __init__(
        self, channels: list[Channel], options: Mapping[str, Any], steps: _core.Steps
    ) -> None:
        self.channels = channels
        self.channel_indices = {channel.name: index for index, channel in enumerate(channels)}
        self.output = options.get("output")
        self.sentinel: float | None = options.get("sentinel")
        self.steps = Steps(steps)

    def is_raw(self, channel: Channel) -> bool:
        own = channel.options.get("output")
        return output_name(self.output if own is None else own) == "raw"

    def channel_index(self, name: str) -> int:
        if name not in self.channel_indices:
            raise KeyError(f"no channel {name!r}; there are: {', '.join(self.channel_indices)}")
        return self.channel_indices[name]
