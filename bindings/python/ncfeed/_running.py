"""What frames, batches and buffers all have: threads to stop, a device, and metrics."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NoReturn, Self

from . import _core
from ._options import Channel
from ._plain import plain
from ._records import Metrics
from ._source import Source
from ._steps import Steps


class Running:
    def __init__(
        self,
        engine: _core.Frames | _core.Batches | _core.GpuBuffer,
        channels: list[Channel],
        options: Mapping[str, Any],
    ) -> None:
        self._running = engine
        self._source = Source(channels, options, engine.steps())
        self.device: str = engine.device()
        """`host` or `cuda:N`."""
        self.threads: int = engine.threads()
        """The number of reader threads."""

    @property
    def steps(self) -> Steps:
        """All steps of the channels, chosen or not."""
        return self._source.steps

    @property
    def closed(self) -> bool:
        """Whether `close` has been called."""
        return self._running.is_closed()

    def metrics(self) -> Metrics:
        """The work done so far, and the time that each stage took."""
        return Metrics(**self._running.metrics())

    def close(self) -> None:
        """Stops loading and frees the memory, as dropping it does. What was given stays valid."""
        self._running.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        name = type(self).__name__
        raise TypeError(f"cannot pickle {name}: pass the series, and make them in each process")

    def __repr__(self) -> str:
        state = "closed" if self.closed else self._summary()
        names = plain(", ".join(self._source.indices))
        return f"<ncfeed.{type(self).__name__} of {names} on {self.device}: {state}>"

    def _summary(self) -> str:
        raise NotImplementedError
