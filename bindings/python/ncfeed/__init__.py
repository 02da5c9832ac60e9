"""Streams NetCDF climate data into GPU memory ahead of the code that needs it.

    series = ncfeed.open("merra2/")
    for frame in series.frames(["U", "V"]):
        u = torch.from_dlpack(frame["U"])  # no copy; later steps are loading meanwhile

`ncfeed.torch.Loader` replaces a PyTorch `DataLoader`.
"""

from . import _core
from ._arrays import Array, Field
from ._batch import Batch, StackLayout
from ._buffer import GpuBuffer, Size, Ticket
from ._cache import Cache
from ._errors import BadFileError, CancelledError, DeviceError, LeasedError
from ._frame import DataHandle, Frame, Run
from ._frames import Batches, Frames
from ._geometry import Geometry, GeometryVariable
from ._options import Channel
from ._records import Dimension, Metrics, Quantisation, Skipped, StationCell, VariableInfo
from ._reducer import Histogram, Reducer, Summary
from ._series import Series, join, merge_means, open
from ._stacks import Forcing, Stack
from ._statistics import Statistics
from ._steps import Steps

__version__: str = _core.VERSION

has_cuda: bool = _core.HAS_CUDA
"""Whether this build has the CUDA back end. It says nothing of whether the machine has a GPU."""

__all__ = [
    "Array",
    "BadFileError",
    "Batch",
    "Batches",
    "Cache",
    "CancelledError",
    "Channel",
    "DataHandle",
    "DeviceError",
    "Dimension",
    "Field",
    "Forcing",
    "Frame",
    "Frames",
    "Geometry",
    "GeometryVariable",
    "GpuBuffer",
    "Histogram",
    "LeasedError",
    "Metrics",
    "Quantisation",
    "Reducer",
    "Run",
    "Series",
    "Size",
    "Skipped",
    "Stack",
    "StackLayout",
    "StationCell",
    "Statistics",
    "Steps",
    "Summary",
    "Ticket",
    "VariableInfo",
    "has_cuda",
    "join",
    "merge_means",
    "open",
]
