"""How the files of a series store a variable: its types, its attributes and its texts."""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._records import VariableInfo, to_dtype
from .arrays import SharedSeries

Attributes: TypeAlias = dict[str, Any]

PACKING = ["scale_factor", "add_offset"]
MASKS = ["_FillValue", "missing_value"]
VALID_RANGE = ["valid_range", "valid_min", "valid_max"]
TIME_ATTRIBUTES = ["units", "calendar"]
# What xarray decodes values by.
DECODING_ATTRIBUTES = [*PACKING, *MASKS, *TIME_ATTRIBUTES, "_Unsigned", "_Encoding", "dtype"]


def to_attributes(pairs: _core._StoredAttributes, is_zarr: bool) -> Attributes:
    """In the types that xarray's own engines give: NumPy's for NetCDF, and Python's for Zarr."""
    attributes: Attributes = {}
    for name, value in pairs:
        if isinstance(value, str):
            attributes[name] = value
            continue
        numbers = np.frombuffer(value[1], to_dtype(value[0]))
        typed = numbers[0] if len(numbers) == 1 else numbers.copy()
        attributes[name] = typed.tolist() if is_zarr and name != "_FillValue" else typed
    attributes.pop("_Enum", None)  # ncfeed's own mark.
    return attributes


def has_time_units(attributes: Attributes) -> bool:
    return "since" in str(attributes.get("units"))


@dataclass(frozen=True, eq=False)
class FileRun:
    """Consecutive files that agree in a variable's type and in its `DECODING_ATTRIBUTES`."""

    first_file: int
    dtype: np.dtype[Any]
    attributes: Attributes


class StoredVariable:
    """A variable in all files of a series that have it."""

    def __init__(self, series: SharedSeries, info: VariableInfo, is_zarr: bool) -> None:
        self.series = series
        self.info = info
        self.is_zarr = is_zarr
        self.attributes = to_attributes(series.core.stored_attributes(info.name), is_zarr)
        """Those of the first file."""
        self.steps = series.core.steps(info.name)
        self.file_starts = np.array(self.steps.file_starts())
        """The first step of each file, and then the number of steps."""
        self.file_count = len(self.file_starts) - 1

    @cached_property
    def runs(self) -> list[FileRun]:
        """Only for a numeric variable."""
        return [
            FileRun(
                run["first_file"],
                np.dtype(run["dtype"] and to_dtype(run["dtype"])),
                to_attributes(run["attributes"], self.is_zarr),
            )
            for run in self.steps.file_runs(DECODING_ATTRIBUTES)
        ]

    def inherit_time_units(self, time: StoredVariable) -> None:
        """Bounds have the units and the calendar of their time in each file, unless they differ."""

        def run_of(runs: list[FileRun], file: int) -> FileRun:
            return runs[bisect_right(runs, file, key=lambda run: run.first_file) - 1]

        def inheriting(file: int) -> FileRun:
            own, parent = run_of(self.runs, file), run_of(time.runs, file).attributes
            inherited = {name: parent[name] for name in TIME_ATTRIBUTES if name in parent}
            return replace(own, first_file=file, attributes=inherited | own.attributes)

        if not self.steps.has_same_files(time.steps):
            raise ValueError(f"{self.info.name} is not in the same files as {time.info.name}")
        files = sorted({run.first_file for run in [*self.runs, *time.runs]})
        self.runs = [inheriting(file) for file in files]

    def read_texts(self, files: list[int]) -> list[NDArray[Any]]:
        """The steps in each of these files, as characters or strings in the variable's dimensions.

        Rows of characters are padded to the longest.
        """
        is_chars = self.series.core.is_chars(self.info.name)
        arrays = [self.arranged(stored, is_chars) for stored in self.steps.file_texts(files)]
        ndim = len(self.info.shape)
        has_rows = is_chars and ndim > 0 and self.info.step_axis != ndim - 1
        fixed_axes = [axis for axis in range(ndim - has_rows) if axis != self.info.step_axis]
        for file, texts in zip(files, arrays, strict=True):
            if any(texts.shape[axis] != self.info.shape[axis] for axis in fixed_axes):
                path = self.steps.files()[file][0]
                fault = f"{path}: {self.info.name} has another shape than in the first file"
                raise ValueError(fault)
        if not has_rows:
            return arrays
        row_length = max(texts.shape[-1] for texts in arrays)
        return [with_row_length(texts, row_length) for texts in arrays]

    def arranged(self, stored: _core._FileTexts, is_chars: bool) -> NDArray[Any]:
        """One file's steps, with the axes in the order and the direction of the variable's."""
        if is_chars:
            texts: NDArray[Any] = np.frombuffer(b"".join(stored["texts"]), "S1")
        else:
            texts = np.array([text.decode(errors="replace") for text in stored["texts"]], str)
        texts = texts.reshape(stored["shape"])
        flipped = tuple(axis for axis, is_flipped in stored["frame_axes"] if is_flipped)
        texts = np.flip(texts, flipped) if flipped else texts
        axes = [axis for axis, _ in stored["frame_axes"]]
        if stored["step_axis"] is not None and self.info.step_axis is not None:
            texts = texts.take(stored["indices"], stored["step_axis"])
            axes.insert(self.info.step_axis, stored["step_axis"])
        if not texts.ndim == len(axes) == len(self.info.shape):
            fault = f"the text {self.info.name} is coalesced, or its files differ in its dimensions"
            raise NotImplementedError(fault)
        return texts.transpose(axes).copy()


def with_row_length(characters: NDArray[Any], length: int) -> NDArray[Any]:
    padded = np.zeros((*characters.shape[:-1], length), characters.dtype)
    padded[..., : characters.shape[-1]] = characters
    return padded
