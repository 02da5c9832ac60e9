"""Frames and handles: the fields that share one lease."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

from numpy.typing import DTypeLike, NDArray

from . import _core, _streams
from ._arrays import Field
from ._plain import plain
from ._source import Source

if TYPE_CHECKING:
    import xarray


class Fields(Mapping[str, Field]):
    """A field for each channel. With a single channel, it exports as that field does."""

    def __init__(self, source: Source, lease: _core.Lease, steps: int | list[int]) -> None:
        self._source = source
        self._lease: _core.Lease | None = lease
        self._steps = steps

    # Comparing as a mapping would compare fields, which are made anew each time.
    __eq__, __hash__ = object.__eq__, object.__hash__

    def __getitem__(self, name: str) -> Field:
        return Field(self._leased(), self._source.index(name), self._source, self._steps)

    def __iter__(self) -> Iterator[str]:
        return iter(self._source.indices)

    def __len__(self) -> int:
        return len(self._source.indices)

    def record_stream(self, stream: object) -> None:
        """As `Array.record_stream`, for all fields and all tensors that are made of them."""
        _streams.record(self._leased(), stream)

    def to_xarray(self) -> xarray.Dataset:
        """A labelled copy in host memory."""
        from ._labelled import dataset

        return dataset(self.values())

    def release(self) -> None:
        """Lets go, as dropping it does. Fields and tensors that are alive keep the lease."""
        self._lease = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._only(BufferError).__dlpack_device__()

    def __dlpack__(self, **options: Any) -> Any:
        return self._only(BufferError).__dlpack__(**options)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        field = self._only(AttributeError)
        interface = field.__cuda_array_interface__
        # The consumer holds this object alone, so not even `release` may let go of the field.
        self._exported = field
        return interface

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return self._only(TypeError).__array__(dtype, copy)

    def _only(self, refusal: type[Exception]) -> Field:
        first, *others = self
        if others:
            raise refusal(f"there are {len(self)} channels, so take one of them: [{first!r}]")
        return self[first]

    def _leased(self) -> _core.Lease:
        if self._lease is None:
            raise ValueError("it has been released")
        return self._lease

    def _summary(self) -> str:
        if self._lease is None:
            return "released"
        return ", ".join(f"{plain(name)} {field._summary()}" for name, field in self.items())


class Frame(Fields):
    """One step of every channel: `frame["T"]` is a `Field`.

    Drop it, and the tensors made of it, as soon as their kernels are queued.
    """

    def __init__(self, source: Source, lease: _core.Lease, step: int, epoch: int) -> None:
        super().__init__(source, lease, step)
        self.step = step
        """Its number, counted through the whole series."""
        self.epoch = epoch

    @property
    def time(self) -> Any:
        """When it is, as `Steps.times` has it, or None."""
        return self._source.steps._times_of(self.step)

    def __repr__(self) -> str:
        at = "" if self.time is None else f" at {self.time}".removesuffix(".000000")
        return f"<ncfeed.Frame {self.step}{at}: {self._summary()}>"


class DataHandle(Fields):
    """A lease on a slot of a `GpuBuffer`. Its fields have the shape `[steps, ...frame]`."""

    def __init__(self, source: Source, lease: _core.Lease, slot: int, steps: list[int]) -> None:
        super().__init__(source, lease, steps)
        self.slot = slot
        self.steps = tuple(steps)
        """The steps that the slot holds, numbered through the whole series."""

    @property
    def times(self) -> NDArray[Any] | None:
        """Those of `steps`, as `Steps.times` has them."""
        times: NDArray[Any] | None = self._source.steps._times_of(self._steps)
        return times

    def __repr__(self) -> str:
        return f"<ncfeed.DataHandle of slot {self.slot}: {self._summary()}>"
