"""Tells a lease which CUDA streams read its memory."""

import operator
import sys
from typing import Any

from . import _core


def record(lease: _core.Lease, stream: Any) -> None:
    """Records a stream: from PyTorch, CuPy or any library with `__cuda_stream__`, or a handle."""
    if lease.ordinal() is None:
        return
    if hasattr(stream, "__cuda_stream__"):
        protocol = stream.__cuda_stream__
        version_and_handle = protocol() if callable(protocol) else protocol
        handle = version_and_handle[1]
    else:
        handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if not hasattr(handle, "__index__") or handle < 0:
        raise TypeError(f"expected a CUDA stream or its handle, not {stream!r}")
    owner = None if handle is stream else stream
    lease.record_stream(operator.index(handle), owner)


def record_for_dlpack(lease: _core.Lease, stream: int | None) -> None:
    """Records the `stream` argument of `__dlpack__`, where -1 means that the stream is unknown."""
    ordinal = lease.ordinal()
    if ordinal is None:
        return
    if stream == -1:
        lease.record_unknown_stream()
        return
    # DLPack passes only the handle. CuPy destroys a stream along with its Python object, which may
    # be dropped before the array, so find that object and keep it alive.
    cupy = sys.modules.get("cupy")
    current = cupy.cuda.get_current_stream(ordinal) if cupy else None
    is_cupy_stream = current is not None and current.ptr == stream
    record(lease, current if is_cupy_stream else stream or 0)
