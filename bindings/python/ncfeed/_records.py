"""Data classes that describe variables, dimensions, codes, skipped files and metrics."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Attribute: TypeAlias = str | float | tuple[float, ...]
DType: TypeAlias = np.dtype[Any] | Literal["bfloat16"]


def to_dtype(name: str) -> DType:
    """Converts the engine's name for a type, such as `f32`. NumPy has no bfloat16."""
    return "bfloat16" if name == "bf16" else np.dtype(f"{name[0]}{int(name[1:]) // 8}")


@dataclass(frozen=True)
class VariableInfo:
    """A variable's metadata, from the first file that has it."""

    name: str
    dtype: DType | None
    """The stored type, or None for text and user-defined types."""
    dimensions: tuple[str, ...]
    shape: tuple[int, ...]
    step_axis: int | None
    """The position of the step dimension, or None where each file is one step."""
    attributes: Mapping[str, Attribute] = field(repr=False)
    is_data: bool
    """Whether the variable is numeric data, rather than a coordinate, bounds or a grid mapping."""
    chunks: tuple[int, ...] | None
    filters: tuple[str, ...]
    library_reason: str | None
    """Why the variable is read through libnetcdf, which is slow, or None if it is not."""


def list_to_tuple(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value


def to_attributes(pairs: list[tuple[str, str | list[float]]]) -> dict[str, Attribute]:
    return {name: value[0] if len(value) == 1 else list_to_tuple(value) for name, value in pairs}


def to_variable_info(fields: dict[str, Any]) -> VariableInfo:
    converted = {name: list_to_tuple(value) for name, value in fields.items()}
    converted["attributes"] = to_attributes(fields["attributes"])
    converted["dtype"] = fields["dtype"] and to_dtype(fields["dtype"])
    return VariableInfo(**converted)


@dataclass(frozen=True)
class StationCell:
    """The cell that was taken for a station."""

    name: str
    latitude: float
    longitude: float
    distance_km: float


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
    stations: tuple[StationCell, ...] | None = field(default=None, repr=False)
    """The cell of each station, if this is the dimension `station`."""


def to_dimensions(dimensions: list[dict[str, Any]]) -> tuple[Dimension, ...]:
    for fields in dimensions:
        if fields["values"] is not None:
            fields["values"] = np.array(fields["values"])
        if fields["stations"] is not None:
            fields["stations"] = tuple(StationCell(*cell) for cell in fields["stations"])
    return tuple(Dimension(**fields) for fields in dimensions)


@dataclass(frozen=True)
class Quantisation:
    """How the codes of `u8` or `u16` output stand for values.

    Code 0 is missing. The codes from 1 to `max_code` run from `low` to `high`, `spacing` apart.
    """

    low: float
    high: float
    max_code: int
    spacing: float
    sampler_scale: float
    """A texture's sample, unless it is 0, stands for `sample * sampler_scale + sampler_offset`."""
    sampler_offset: float

    def values(self, codes: ArrayLike) -> NDArray[np.float64]:
        """The values that codes stand for, with NaN for missing."""
        numbers = np.asarray(codes, np.float64)
        values = np.where(
            numbers == self.max_code, self.high, self.low + (numbers - 1) * self.spacing
        )
        return np.where((numbers < 1) | (numbers > self.max_code), np.nan, values)


@dataclass(frozen=True)
class Skipped:
    """A bad file that was left out."""

    path: Path | str
    message: str
    steps: list[int]
    """The file's bad steps that iteration has reached. Empty for a file skipped by `open`."""


@dataclass(frozen=True)
class Metrics:
    """The work done so far. Times are in seconds, summed over threads and streams."""

    summary: str
    """All metrics in one line, as `str` gives them."""
    limit: str | None
    """The stage that limits throughput."""
    loads: int
    bytes_delivered: int
    bytes_cached: int
    bytes_read: int
    bytes_inflated: int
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
