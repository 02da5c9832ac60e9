"""Tells a lease which CUDA streams read its memory."""

import operator
import sys
from typing import Any

from . import _core


def record(lease: _core.Lease, stream: Any) -> None:
    """Takes a stream of PyTorch, CuPy or any library with `__cuda_stream__`, or a handle."""
    if lease.ordinal() is None:
        return
    if hasattr(stream, "__cuda_stream__"):
        described = stream.__cuda_stream__
        handle = (described() if callable(described) else described)[1]
    else:
        handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if not hasattr(handle, "__index__") or handle < 0:
        raise TypeError(f"expected a CUDA stream or its handle, not {stream!r}")
    lease.record_stream(operator.index(handle), None if handle is stream else stream)


def record_for_dlpack(lease: _core.Lease, stream: int | None) -> None:
    ordinal = lease.ordinal()
    if ordinal is None:
        return
    if stream == -1:
        lease.record_unknown_stream()
        return
    # DLPack gives only the handle. CuPy destroys a stream with its object, which may be dropped
    # before the array is.
    cupy = sys.modules.get("cupy")
    current = cupy.cuda.get_current_stream(ordinal) if cupy else None
    record(lease, current if current is not None and current.ptr == stream else stream or 0)
