"""Arrays in leased memory, and their export to other libraries."""

from __future__ import annotations

import math
import sys
import traceback
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _core, _streams
from ._escape import escape_controls
from ._geometry import Geometry
from ._metadata import FrameMetadata
from ._records import Dimension, DType, Quantisation, to_attributes, to_dimensions, to_dtype

if TYPE_CHECKING:
    import xarray

DLPACK_CPU = 1
DLPACK_CUDA = 2
JAX_ALIGNMENT = 16


def as_elements(memory: NDArray[np.uint8], dtype: DType) -> NDArray[Any]:
    """Views bytes as elements. NumPy has no bfloat16, so those are copied into float32."""
    if isinstance(dtype, str):
        return (memory.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    return memory.view(dtype)


class Array:
    """A dense, C-ordered array that PyTorch, CuPy, JAX and NumPy take without a copy.

    The array is read-only. Its memory is not reused while the array or any tensor exported from it
    is alive, nor before the work on their streams has run.
    """

    def __init__(self, lease: _core.Lease, index: int) -> None:
        self._lease = lease
        self._index = index

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each dimension; the last varies fastest."""
        return tuple(self._lease.shape(self._index))

    @property
    def dtype(self) -> DType:
        """A NumPy dtype, or the string `"bfloat16"`."""
        return to_dtype(self._lease.dtype(self._index))

    @property
    def nbytes(self) -> int:
        """The size of the array in bytes."""
        dtype = self.dtype
        return math.prod(self.shape) * (2 if isinstance(dtype, str) else dtype.itemsize)

    @property
    def device(self) -> str:
        """`host` or `cuda:N`."""
        ordinal = self._lease.ordinal()
        return "host" if ordinal is None else f"cuda:{ordinal}"

    def record_stream(self, stream: object) -> None:
        """Declares that `stream` reads this array, in addition to any stream it was exported on.

        The memory is not reused until all work that is queued on `stream` before the last tensor is
        dropped has run. A stream object is kept alive for that long; a bare handle must stay valid.
        """
        _streams.record(self._lease, stream)

    def pointer(self, stream: object) -> int:
        """The address, valid for kernels that are queued on `stream` while the array is alive."""
        self.record_stream(stream)
        return self._lease.address(self._index)

    def to_numpy(self) -> NDArray[Any]:
        """A copy in host memory, which holds no lease. bfloat16 is widened to float32."""
        memory = np.frombuffer(self._lease.read(self._index), np.uint8)
        return as_elements(memory, self.dtype).reshape(self.shape)

    def __dlpack_device__(self) -> tuple[int, int]:
        ordinal = self._lease.ordinal()
        return (DLPACK_CPU, 0) if ordinal is None else (DLPACK_CUDA, ordinal)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        source_device = self.__dlpack_device__()
        device_type, ordinal = source_device if dl_device is None else dl_device
        changes_device = (device_type, ordinal) != source_device
        if device_type not in (DLPACK_CPU, DLPACK_CUDA) or (changes_device and copy is False):
            raise BufferError(f"an array on {self.device} cannot be lent to device {dl_device}")
        lease = self._lease
        index = self._index
        is_copy = bool(copy) or changes_device or self._would_fail_in_jax()
        if is_copy:
            lease = lease.copy(index, "host" if device_type == DLPACK_CPU else f"cuda:{ordinal}")
            index = 0
        # The values are already written, so the consumer's stream has nothing to wait for.
        _streams.record_for_dlpack(lease, stream)
        is_versioned = max_version is not None and max_version[0] >= 1
        return lease.capsule(index, is_versioned, is_copy)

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
        """Whether JAX is importing a misaligned GPU array, which it accepts but cannot use.

        DLPack does not identify the consumer, so this looks for JAX on the call stack.
        """
        if self.device == "host" or self._lease.address(self._index) % JAX_ALIGNMENT == 0:
            return False
        stack = traceback.walk_stack(sys._getframe())
        callers = (frame.f_globals.get("__name__") for frame, _ in stack)
        return "jax._src.dlpack" in callers

    def _summary(self) -> str:
        return f"{self.dtype} {self.shape} on {self.device}"


class Field(Array):
    """One channel of a frame, or of a slot. In a slot, the first dimension is the steps."""

    def __init__(
        self, lease: _core.Lease, index: int, metadata: FrameMetadata, steps: int | list[int]
    ) -> None:
        super().__init__(lease, index)
        self._metadata = metadata
        self._steps = steps

    @property
    def name(self) -> str:
        """The channel's name."""
        return self._metadata.channels[self._index].name

    @property
    def is_static(self) -> bool:
        """Whether the channel was loaded once for all steps. In a slot it then has one frame."""
        return self._lease.is_static(self._index)

    @property
    def dimensions(self) -> tuple[Dimension, ...]:
        """The dimensions of one frame, with their coordinates."""
        return to_dimensions(self._lease.dimensions(self._index))

    @property
    def geometry(self) -> Geometry | None:
        """Where the points of the first frame lie. None if the variable has no steps."""
        geometry = self._lease.geometry(self._index)
        return None if geometry is None else Geometry(geometry)

    @property
    def quantisation(self) -> Quantisation | None:
        """What the codes stand for, if the output is `u8` or `u16`."""
        fields = self._lease.quantisation(self._index)
        return None if fields is None else Quantisation(*fields)

    def to_xarray(self) -> xarray.DataArray:
        """A copy in host memory, with its coordinates and attributes."""
        from ._xarray import HostField, to_data_array

        field = HostField(
            values=self.to_numpy(),
            dimensions=self.dimensions,
            geometries=self._lease.geometries(self._index),
            is_static=self.is_static,
            quantisation=self.quantisation,
            steps=self._steps,
            file_attributes=[to_attributes(pairs) for pairs in self._lease.attributes(self._index)],
            channel=self._metadata.channels[self._index],
            metadata=self._metadata,
        )
        return to_data_array(field)

    def __repr__(self) -> str:
        return f"<ncfeed.Field {escape_controls(self.name)}: {self._summary()}>"
