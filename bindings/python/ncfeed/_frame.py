"""Frames, runs and handles: the fields that share one lease."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

from numpy.typing import DTypeLike, NDArray

from . import _core, _streams
from ._arrays import Field
from ._escape import escape_controls
from ._metadata import FrameMetadata

if TYPE_CHECKING:
    import xarray


class FieldMapping(Mapping[str, Field]):
    """Maps channel names to fields. With a single channel, it can be exported like that field."""

    def __init__(self, metadata: FrameMetadata, lease: _core.Lease, steps: int | list[int]) -> None:
        self._metadata = metadata
        self._lease: _core.Lease | None = lease
        self._steps = steps

    # Compare by identity. `Mapping` would compare the fields, which are created on each access.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __getitem__(self, name: str) -> Field:
        lease = self._live_lease()
        return Field(lease, self._metadata.channel_index(name), self._metadata, self._steps)

    def __iter__(self) -> Iterator[str]:
        return iter(self._metadata.channel_indices)

    def __len__(self) -> int:
        return len(self._metadata.channel_indices)

    def record_stream(self, stream: object) -> None:
        """Like `Array.record_stream`, for all fields and all tensors exported from them."""
        _streams.record(self._live_lease(), stream)

    def to_xarray(self) -> xarray.Dataset:
        """A copy in host memory, with its coordinates and attributes."""
        from ._xarray import to_dataset

        return to_dataset({name: field.to_xarray() for name, field in self.items()})

    def release(self) -> None:
        """Drops this reference to the lease. Fields and tensors that are still alive keep it."""
        self._lease = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._single_field(BufferError).__dlpack_device__()

    def __dlpack__(self, **options: Any) -> Any:
        return self._single_field(BufferError).__dlpack__(**options)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        field = self._single_field(AttributeError)
        interface = field.__cuda_array_interface__
        # The consumer references only this object, so keep the field alive even after `release`.
        self._exported = field
        return interface

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return self._single_field(TypeError).__array__(dtype, copy)

    def _single_field(self, error_type: type[Exception]) -> Field:
        first, *others = self
        if others:
            raise error_type(f"there are {len(self)} channels, so take one of them: [{first!r}]")
        return self[first]

    def _live_lease(self) -> _core.Lease:
        if self._lease is None:
            raise ValueError("the frame, run or handle has been released")
        return self._lease

    def _summary(self) -> str:
        if self._lease is None:
            return "released"
        return ", ".join(
            f"{escape_controls(name)} {field._summary()}" for name, field in self.items()
        )


class Frame(FieldMapping):
    """One step of every channel: `frame["T"]` is a `Field`.

    Drop the frame, and the tensors exported from it, as soon as their kernels are queued.
    """

    def __init__(self, metadata: FrameMetadata, lease: _core.Lease, step: int, epoch: int) -> None:
        super().__init__(metadata, lease, step)
        self.step = step
        """The frame's step, numbered through the whole series."""
        self.epoch = epoch

    @property
    def time(self) -> Any:
        """The frame's time, in the form of `Steps.times`, or None."""
        return self._metadata.steps._times_of(self.step)

    def __repr__(self) -> str:
        time_suffix = "" if self.time is None else f" at {self.time}".removesuffix(".000000")
        return f"<ncfeed.Frame {self.step}{time_suffix}: {self._summary()}>"


class StepsMapping(FieldMapping):
    """Several steps of every channel. The fields have the shape `[steps, ...frame]`."""

    def __init__(self, metadata: FrameMetadata, lease: _core.Lease, steps: list[int]) -> None:
        super().__init__(metadata, lease, steps)
        self.steps = tuple(steps)
        """The steps that the fields hold, numbered through the whole series."""

    @property
    def times(self) -> NDArray[Any] | None:
        """The time of each of `steps`, in the form of `Steps.times`."""
        times: NDArray[Any] | None = self._metadata.steps._times_of(self._steps)
        return times


class Run(StepsMapping):
    """Consecutive frames, from `Frames.runs`. Its fields have the shape `[steps, ...frame]`.

    Drop the run, and the tensors exported from it, as soon as their kernels are queued.
    """

    def __init__(
        self, metadata: FrameMetadata, lease: _core.Lease, steps: list[int], epoch: int
    ) -> None:
        super().__init__(metadata, lease, steps)
        self.epoch = epoch

    def __repr__(self) -> str:
        return f"<ncfeed.Run from step {self.steps[0]}: {self._summary()}>"


class DataHandle(StepsMapping):
    """A lease on a slot of a `GpuBuffer`. Its fields have the shape `[steps, ...frame]`."""

    def __init__(
        self, metadata: FrameMetadata, lease: _core.Lease, slot: int, steps: list[int]
    ) -> None:
        super().__init__(metadata, lease, steps)
        self.slot = slot

    def __repr__(self) -> str:
        return f"<ncfeed.DataHandle of slot {self.slot}: {self._summary()}>"
