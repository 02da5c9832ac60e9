"""The base class of `Frames`, `Batches` and `GpuBuffer`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NoReturn, Self

from . import _core
from ._escape import escape_controls
from ._metadata import FrameMetadata
from ._options import Channel
from ._records import Metrics
from ._steps import Steps


class BackgroundLoader:
    """An object that loads on background threads, which run until it is closed or dropped."""

    def __init__(
        self,
        engine: _core.Frames | _core.Batches | _core.GpuBuffer,
        channels: list[Channel],
        options: Mapping[str, Any],
    ) -> None:
        self._closable = engine
        self._metadata = FrameMetadata(channels, options, engine.steps())
        self.device: str = engine.device()
        """`host` or `cuda:N`."""
        self.threads: int = engine.threads()
        """The number of threads that read and decompress."""

    @property
    def steps(self) -> Steps:
        """All steps of the channels, including those that are not selected."""
        return self._metadata.steps

    @property
    def closed(self) -> bool:
        """Whether `close` has been called."""
        return self._closable.is_closed()

    def metrics(self) -> Metrics:
        """The work done so far, and the time that each stage took."""
        return Metrics(**self._closable.metrics())

    def close(self) -> None:
        """Stops loading and frees the memory, as dropping does. Returned data stays valid."""
        self._closable.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        name = type(self).__name__
        raise TypeError(f"cannot pickle {name}: pass the series, and make them in each process")

    def __repr__(self) -> str:
        state = "closed" if self.closed else self._summary()
        names = escape_controls(", ".join(self._metadata.channel_indices))
        return f"<ncfeed.{type(self).__name__} of {names} on {self.device}: {state}>"

    def _summary(self) -> str:
        raise NotImplementedError
