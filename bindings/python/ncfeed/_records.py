"""Plain descriptions: of variables, dimensions, skipped files and the work done."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

Attribute: TypeAlias = str | float | tuple[float, ...]
DType: TypeAlias = np.dtype[Any] | Literal["bfloat16"]


def dtype_of(name: str) -> DType:
    """From the engine's name for it, such as `f32`. NumPy has no bfloat16."""
    return "bfloat16" if name == "bf16" else np.dtype(f"{name[0]}{int(name[1:]) // 8}")


@dataclass(frozen=True)
class VariableInfo:
    """A variable, as the first file that has it describes it."""

    name: str
    dtype: DType | None
    """As stored, or None for text and user-defined types."""
    dimensions: tuple[str, ...]
    shape: tuple[int, ...]
    step_axis: int | None
    """The position of the step dimension, or None where each file is one step."""
    attributes: Mapping[str, Attribute] = field(repr=False)
    is_data: bool
    """Whether it is numeric data, rather than a coordinate, bounds or a grid mapping."""
    chunks: tuple[int, ...] | None
    filters: tuple[str, ...]
    library_reason: str | None
    """Why it is read through libnetcdf, which is slow, or None."""


def frozen(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value


def attributes_of(pairs: list[tuple[str, str | list[float]]]) -> dict[str, Attribute]:
    return {name: value[0] if len(value) == 1 else frozen(value) for name, value in pairs}


def variable_of(fields: dict[str, Any]) -> VariableInfo:
    own = {name: frozen(value) for name, value in fields.items()}
    own["attributes"] = attributes_of(fields["attributes"])
    own["dtype"] = fields["dtype"] and dtype_of(fields["dtype"])
    return VariableInfo(**own)


@dataclass(frozen=True, eq=False)
class Dimension:
    """One dimension of a frame, after the channel's selection."""

    name: str
    size: int
    direction: Literal["x", "y", "z"] | None
    coordinate: str | None
    """The variable that `values` and `units` are from, if there is one."""
    values: NDArray[np.float64] | None = field(repr=False)
    units: str | None


def dimensions_of(dimensions: list[dict[str, Any]]) -> tuple[Dimension, ...]:
    for own in dimensions:
        if own["values"] is not None:
            own["values"] = np.array(own["values"])
    return tuple(Dimension(**own) for own in dimensions)


@dataclass(frozen=True)
class Skipped:
    """A bad file that was left out."""

    path: Path
    message: str
    steps: list[int]
    """Those of its bad steps that play has come to. Empty for a file skipped at opening."""


@dataclass(frozen=True)
class Metrics:
    """The work done so far. Times are in seconds, summed over threads and streams."""

    summary: str
    """All of it in one line, which is also what it prints as."""
    limit: str | None
    """The stage that sets the pace of frames."""
    loads: int
    bytes_delivered: int
    bytes_cached: int
    bytes_read: int
    bytes_uploaded: int
    chunks_decoded: int
    chunks_on_device: int
    library_opens: int
    pinned_bytes: int
    device_bytes: int
    planning: float
    reading: float
    inflating: float
    inflating_on_device: float
    awaiting_staging: float
    launching: float
    uploading: float
    decoding: float
    awaiting_kernels: float
    stacking: float
    blocked: float

    def __str__(self) -> str:
        return self.summary
