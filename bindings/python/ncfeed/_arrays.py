"""Arrays in leased memory, and their ways into other libraries."""

from __future__ import annotations

import math
import sys
import traceback
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _core, _streams
from ._plain import plain
from ._records import Dimension, DType, dimensions_of, dtype_of
from ._source import Source

if TYPE_CHECKING:
    import xarray

CPU, CUDA = 1, 2
JAX_ALIGNMENT = 16


class Array:
    """A dense, C-ordered array that PyTorch, CuPy, JAX and NumPy take without a copy.

    It must not be written. Its memory is not reused while it, or any tensor made of it, is alive,
    nor before the work on their streams has run.
    """

    def __init__(self, lease: _core.Lease, index: int) -> None:
        self._lease = lease
        self._index = index

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each dimension; the last varies fastest."""
        return tuple(self._lease.describe(self._index)[1])

    @property
    def dtype(self) -> DType:
        """NumPy's, or `"bfloat16"`."""
        return dtype_of(self._lease.describe(self._index)[0])

    @property
    def nbytes(self) -> int:
        """The bytes of all its values."""
        dtype = self.dtype
        return math.prod(self.shape) * (2 if isinstance(dtype, str) else dtype.itemsize)

    @property
    def device(self) -> str:
        """`host` or `cuda:N`."""
        ordinal = self._lease.ordinal()
        return "host" if ordinal is None else f"cuda:{ordinal}"

    def record_stream(self, stream: object) -> None:
        """Says that `stream` reads this too, beside the stream on which a tensor was made of it.

        It covers all that is queued there until the last tensor is gone. A stream object is kept
        alive for that long; a bare handle must stay valid.
        """
        _streams.record(self._lease, stream)

    def pointer(self, stream: object) -> int:
        """The address, for kernels that are queued on `stream` while this is alive."""
        self.record_stream(stream)
        return self._lease.address(self._index)

    def to_numpy(self) -> NDArray[Any]:
        """A copy in host memory, which holds no lease. bfloat16 is widened to float32."""
        dtype, memory = self.dtype, self._lease.read(self._index)
        if isinstance(dtype, str):
            wide = np.frombuffer(memory, np.uint16).astype(np.uint32) << 16
            return wide.view(np.float32).reshape(self.shape)
        return np.frombuffer(memory, dtype).reshape(self.shape)

    def __dlpack_device__(self) -> tuple[int, int]:
        ordinal = self._lease.ordinal()
        return (CPU, 0) if ordinal is None else (CUDA, ordinal)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        lease, index, own = self._lease, self._index, self.__dlpack_device__()
        kind, ordinal = own if dl_device is None else dl_device
        if kind not in (CPU, CUDA) or ((kind, ordinal) != own and copy is False):
            raise BufferError(f"an array on {self.device} cannot be lent to device {dl_device}")
        is_copy = bool(copy) or (kind, ordinal) != own or self._would_fail_in_jax()
        if is_copy:
            lease, index = lease.copy(index, "host" if kind == CPU else f"cuda:{ordinal}"), 0
        # The values are complete, so the stream has nothing to wait for.
        _streams.record_for_dlpack(lease, stream)
        return lease.capsule(index, max_version is not None and max_version[0] >= 1, is_copy)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        dtype = self.dtype
        if self._lease.ordinal() is None or isinstance(dtype, str):
            raise AttributeError(f"{dtype} on {self.device} has no CUDA array interface")
        self._lease.record_unknown_stream()
        # PyTorch refuses an array that says it is read-only.
        data = (self._lease.address(self._index), False)
        return {"version": 3, "shape": self.shape, "typestr": dtype.str, "data": data}

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if self._lease.ordinal() is not None or isinstance(self.dtype, str):
            raise TypeError(f"NumPy cannot view {self.dtype} on {self.device}; use to_numpy()")
        return np.array(np.from_dlpack(self), dtype, copy=copy)

    def _would_fail_in_jax(self) -> bool:
        """On a GPU it takes any address, and fails at first use. DLPack does not say who asks."""
        if self.device == "host" or self._lease.address(self._index) % JAX_ALIGNMENT == 0:
            return False
        stack = traceback.walk_stack(sys._getframe())
        callers = (frame.f_globals.get("__name__") for frame, _ in stack)
        return "jax._src.dlpack" in callers

    def _summary(self) -> str:
        return f"{self.dtype} {self.shape} on {self.device}"


class Field(Array):
    """One channel of a frame; or of a slot, where the first dimension is the steps."""

    def __init__(
        self, lease: _core.Lease, index: int, source: Source, steps: int | list[int]
    ) -> None:
        super().__init__(lease, index)
        self._source = source
        self._steps = steps

    @property
    def name(self) -> str:
        """The name of its channel."""
        return self._source.channels[self._index].name

    @property
    def is_static(self) -> bool:
        """Whether it was loaded once for all steps. In a slot it then has one frame."""
        return self._lease.describe(self._index)[2]

    @property
    def dimensions(self) -> tuple[Dimension, ...]:
        """Those of a frame, with their coordinates."""
        return dimensions_of(self._lease.dimensions(self._index))

    def to_xarray(self) -> xarray.DataArray:
        """A labelled copy in host memory."""
        from ._labelled import data_array

        return data_array(self)

    def __repr__(self) -> str:
        return f"<ncfeed.Field {plain(self.name)}: {self._summary()}>"


class Batch(Array):
    """Windows in one array of shape `[batch, window, channel, ...grid]`."""

    def __init__(
        self,
        source: Source,
        lease: _core.Lease,
        steps: list[list[int]],
        epoch: int,
        planes: list[tuple[int, int]],
    ) -> None:
        super().__init__(lease, 0)
        self._source = source
        self._planes = planes
        self.steps: NDArray[np.int64] = np.array(steps, np.int64)
        """Of shape `[batch, window]`."""
        self.epoch = epoch

    @property
    def times(self) -> NDArray[Any] | None:
        """Those of `steps`, as `Steps.times` has them."""
        times: NDArray[Any] | None = self._source.steps._times_of(self.steps)
        return times

    @property
    def channels(self) -> dict[str, slice]:
        """Where each channel's levels lie along the third dimension."""
        named = zip(self._source.indices, self._planes, strict=True)
        return {name: slice(*planes) for name, planes in named}

    def __repr__(self) -> str:
        return f"<ncfeed.Batch: {self._summary()}>"
