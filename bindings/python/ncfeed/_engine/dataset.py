"""Builds the dataset of one set of files, whose variables follow one another along their steps."""

from __future__ import annotations

import logging
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
import xarray
from numpy.typing import NDArray
from xarray import conventions

from .._records import VariableInfo
from .._series import Series
from .._steps import Steps
from .._xarray import unused_name
from .arrays import Indices, SharedSeries, Source, lazily
from .decoding import Decoders, EncodedVariable, decode_all_files, option_of
from .storage import Attributes, StoredVariable, has_time_units, to_attributes

DataVars: TypeAlias = Literal["all", "different", "minimal"]


@dataclass(frozen=True)
class DatasetOptions:
    prefix: str
    """What the names of the group's variables start with."""
    dropped: frozenset[str]
    data_vars: DataVars
    valid_range: bool
    is_dated_by_name: bool
    coalesced: str | None
    decoders: Decoders

    def variables_of(self, series: Series) -> dict[str, VariableInfo]:
        """The variables of the group, by their names in the dataset."""
        variables = {}
        for full_name, info in series.variables.items():
            name = full_name.removeprefix(self.prefix)
            is_in_group = full_name.startswith(self.prefix) and "/" not in name
            if is_in_group and name != self.coalesced:
                variables[name] = info
        return variables


@dataclass(frozen=True)
class FileSet:
    """Files that have the same data variables."""

    series: Series
    lead: str | None
    """The full name of the variable whose steps the others follow. None if all are static."""
    foreign: frozenset[str]
    """The data variables in these files that another set gives."""


@dataclass(frozen=True, eq=False)
class Arrangement:
    """The dimensions of a variable in the dataset, and how its files lie along them."""

    dimensions: tuple[str, ...]
    shape: tuple[int, ...]
    step_axis: int | None
    steps: Indices
    """The variable's step at each index along the step axis."""
    file_starts: NDArray[np.intp]
    """The index along the step axis at which each file starts, and then the axis's length."""


class DatasetBuilder:
    def __init__(self, files: FileSet, options: DatasetOptions) -> None:
        self.options = options
        self.series = SharedSeries(files.series._core_series)
        is_zarr = files.series.formats[0].startswith("Zarr")
        self.attributes = to_attributes(self.series.core.stored_global_attributes(), is_zarr)
        self.stored = {
            name: StoredVariable(self.series, info, is_zarr)
            for name, info in options.variables_of(files.series).items()
            if name not in files.foreign
            and name not in options.dropped
            and (files.lead or info.step_axis is None)
        }
        lead = files.series.variables[files.lead] if files.lead else None
        self.lead = StoredVariable(self.series, lead, is_zarr) if lead else None
        self.inherit_time_units(files.series, is_zarr)

    def inherit_time_units(self, series: Series, is_zarr: bool) -> None:
        """Gives bounds the units of their time, even if that is dropped."""
        for info in series.variables.values():
            name = str(info.attributes.get("bounds"))
            bounds = self.stored.get(name)
            is_time = has_time_units(dict(info.attributes)) and info.dtype is not None
            if bounds and is_time and bounds.info.dtype is not None:
                if info.name.rpartition("/")[0] == bounds.info.name.rpartition("/")[0]:
                    bounds.inherit_time_units(StoredVariable(self.series, info, is_zarr))

    def build(self) -> xarray.Dataset:
        first_runs, encoded = self.undecoded_variables()
        decoders = self.options.decoders
        decoded, attributes, coordinate_names = conventions.decode_cf_variables(
            first_runs, self.attributes, **decoders
        )
        variables = dict(decoded)
        for name, variable in encoded.items():
            first = decoded[name]
            variables[name] = decode_all_files(variable, first, decoders, self.options.valid_range)
            if len(variable.runs) > 1 and first.dims == (name,):
                variables[name] = self.with_scanned_times(name, variables[name], first)
        variables |= self.made_up_time()
        coordinates = {
            name: variables.pop(name)
            for name, variable in list(variables.items())
            if name in coordinate_names or variable.dims == (name,)
        }
        # xarray adds the indexes afterwards, unless it is asked not to.
        return xarray.Dataset(variables, xarray.Coordinates(coordinates, indexes={}), attributes)

    def undecoded_variables(self) -> tuple[dict[str, xarray.Variable], dict[str, EncodedVariable]]:
        """Each variable in its first run of files, and the numeric ones in all their files."""
        first_runs = {}
        encoded = {}
        for name, stored in self.stored.items():
            attributes = dict(stored.attributes)
            try:
                arrangement = self.arrange(name, stored)
                if stored.info.dtype is None:
                    data: Any = read_all_texts(stored, arrangement, attributes)
                else:
                    encoded[name] = self.encoded_variable(name, stored, arrangement)
                    data = lazily(encoded[name].of_run(0))
                    if self.options.decoders["decode_times"]:
                        # Bounds have inherited their units.
                        attributes = encoded[name].runs[0].attributes | attributes
            except NotImplementedError as error:
                logging.getLogger("ncfeed").warning("%s; the dataset leaves it out", error)
                continue
            except ValueError as error:
                error.add_note(f'drop_variables=["{name}"] leaves the variable out.')
                raise
            encoding = storage_encoding(stored, arrangement, attributes)
            first_runs[name] = xarray.Variable(arrangement.dimensions, data, attributes, encoding)
        return first_runs, encoded

    @cached_property
    def step_dimension(self) -> str | None:
        """That of the lead variable, or a new one where each file is one step."""
        if self.lead is None:
            return None
        info = self.lead.info
        if info.step_axis is not None:
            return info.dimensions[info.step_axis]
        if self.lead.file_count == 1 and not self.options.is_dated_by_name:
            return None
        taken = [name for found in self.stored.values() for name in found.info.dimensions]
        taken += [name for name in self.stored if not self.is_time_of_each_file(name)]
        has_times = self.lead.steps.calendar() is not None
        return unused_name("time" if has_times else "step", taken)

    def is_time_of_each_file(self, name: str) -> bool:
        """Whether this is a scalar `time` that differs, and so can label files that are steps."""
        stored = self.stored[name]
        is_scalar_time = name == "time" and not stored.info.shape and stored.info.dtype is not None
        return (
            is_scalar_time
            and has_time_units(stored.attributes)
            and self.follows_lead(stored)
            and (self.options.is_dated_by_name or self.differs_in_last_file(stored))
        )

    @cached_property
    def coordinate_names(self) -> set[str]:
        """The variables that xarray will take for coordinates."""
        names = {name for name, found in self.stored.items() if found.info.dimensions == (name,)}
        decode_coords = self.options.decoders["decode_coords"]
        owners = [self.attributes, *(found.attributes for found in self.stored.values())]
        for attributes in owners if decode_coords else []:
            names.update(str(attributes.get("coordinates", "")).split())
        if decode_coords == "all":
            names.update(name for name, found in self.stored.items() if not found.info.is_data)
        return names

    def arrange(self, name: str, stored: StoredVariable) -> Arrangement:
        info = stored.info
        if info.step_axis is not None:
            self.check(stored)
            shape = list(info.shape)
            shape[info.step_axis] = stored.steps.count()
            steps = range(stored.steps.count())
            return Arrangement(
                info.dimensions, tuple(shape), info.step_axis, steps, stored.file_starts
            )
        if not self.gains_steps(name, stored):
            return Arrangement(info.dimensions, info.shape, None, range(1), np.arange(2))
        lead = self.lead
        if not (lead and self.step_dimension and self.follows_lead(stored)):
            raise ValueError(f"{name} differs between its files, which are not those of any steps")
        self.check(stored)
        # Each step takes the one frame of its file.
        return Arrangement(
            dimensions=(self.step_dimension, *info.dimensions),
            shape=(lead.steps.count(), *info.shape),
            step_axis=0,
            steps=np.repeat(stored.file_starts[:-1], np.diff(lead.file_starts)),
            file_starts=lead.file_starts,
        )

    def follows_lead(self, stored: StoredVariable) -> bool:
        """Whether the variable has a frame in each file that has steps of the lead variable."""
        if self.lead is None or not stored.steps.has_same_files(self.lead.steps):
            return False
        return bool(np.diff(stored.file_starts)[np.diff(self.lead.file_starts) > 0].all())

    def gains_steps(self, name: str, stored: StoredVariable) -> bool:
        """Whether a variable without a step dimension gains one, as in `xarray.concat`."""
        info = stored.info
        is_coordinate = name in self.coordinate_names
        files_are_steps = self.lead is not None and self.lead.info.step_axis is None
        if files_are_steps and name == self.step_dimension:
            return True
        if files_are_steps and info.is_data and not is_coordinate:
            return self.step_dimension is not None
        if stored.file_count == 1 or (self.options.data_vars == "minimal" and not is_coordinate):
            return False
        if self.options.data_vars == "all" and not is_coordinate and self.follows_lead(stored):
            return True
        # Checking a variable's files compares their numeric 1-D coordinates, within a tolerance.
        is_numeric_1d = info.dtype is not None and len(info.dimensions) == 1
        if is_coordinate and is_numeric_1d and not has_time_units(stored.attributes):
            return False
        return self.differs_in_last_file(stored)

    def differs_in_last_file(self, stored: StoredVariable) -> bool:
        if stored.info.dtype is None:
            first, last = stored.read_texts([0, stored.file_count - 1])
            return not np.array_equal(first, last)
        if len(stored.runs) > 1:
            return True
        channel = (stored.info.name, {"static": False})
        keywords = {"output": "raw", "steps": [0, stored.steps.count() - 1]}
        first, last = np.split(np.asarray(self.series_for(stored).core.read(channel, keywords)), 2)
        return not np.array_equal(first, last)

    def check(self, stored: StoredVariable) -> None:
        """Refuses files that do not fit together now. What cannot be read fails when it is read."""
        if stored.file_count > 1 and stored.info.dtype is not None:
            try:
                self.series_for(stored).core.check(stored.info.name)
            except NotImplementedError:
                pass

    def series_for(self, stored: StoredVariable) -> SharedSeries:
        return self.series_for_times if has_time_units(stored.attributes) else self.series

    @cached_property
    def series_for_times(self) -> SharedSeries:
        """Times are decoded by each file's own units, so those may differ."""
        return SharedSeries(self.series.core.allowing("units"))

    def encoded_variable(
        self, name: str, stored: StoredVariable, arrangement: Arrangement
    ) -> EncodedVariable:
        source = Source(
            series=self.series_for(stored),
            name=stored.info.name,
            dimensions=arrangement.dimensions,
            shape=arrangement.shape,
            step_axis=arrangement.step_axis,
            steps=arrangement.steps,
        )
        runs = stored.runs[:1] if arrangement.step_axis is None else stored.runs
        run_starts = arrangement.file_starts[[*(run.first_file for run in runs), -1]]
        return EncodedVariable(name, source, runs, run_starts)

    def with_scanned_times(
        self, name: str, variable: xarray.Variable, first_run: xarray.Variable
    ) -> xarray.Variable:
        """Takes a time coordinate from the scan, if that agrees with xarray in the first files.

        Where each file has units of its own, xarray would take a millisecond for each.
        """
        times = Steps(self.stored[name].steps).times if variable.dtype.kind == "M" else None
        if times is None or times.dtype.kind != "M" or np.isnat(times).any():
            return variable
        if first_run.size == 0 or not np.array_equal(times[: first_run.size], first_run.values):
            return variable
        converted = times.astype(variable.dtype)
        is_exact = np.array_equal(converted.astype(times.dtype), times)
        return variable.copy(data=converted) if is_exact else variable

    def made_up_time(self) -> dict[str, xarray.Variable]:
        """The coordinate of the steps, where their times are not those of a variable."""
        name = self.step_dimension
        if self.lead is None or name is None:
            return {}
        has_no_variable = self.lead.info.step_axis is None and name not in self.stored
        is_made_up = has_no_variable or self.options.is_dated_by_name
        if not is_made_up or not option_of(self.options.decoders["decode_times"], name):
            return {}
        times = Steps(self.lead.steps).times
        return {} if times is None else {name: xarray.Variable(name, times.copy())}


def read_all_texts(
    stored: StoredVariable, arrangement: Arrangement, attributes: Attributes
) -> NDArray[Any]:
    """Also gives the attribute `_FillValue` the type of the characters."""
    axis = arrangement.step_axis
    arrays = stored.read_texts([0] if axis is None else list(range(stored.file_count)))
    if arrays[0].dtype.kind == "S" and isinstance(attributes.get("_FillValue"), str):
        attributes["_FillValue"] = np.bytes_(attributes["_FillValue"].encode())
    if axis is None:
        return arrays[0]
    if stored.info.step_axis is None:
        return np.repeat(np.stack(arrays), np.diff(arrangement.file_starts), axis)
    return np.concatenate(arrays, axis)


def storage_encoding(
    stored: StoredVariable, arrangement: Arrangement, attributes: Attributes
) -> dict[str, Any]:
    """Also moves to the encoding what xarray's netCDF4 engine moves there from `attributes`."""
    info = stored.info
    encoding: dict[str, Any] = {"original_shape": arrangement.shape}
    if "least_significant_digit" in attributes:
        encoding["least_significant_digit"] = attributes.pop("least_significant_digit")
    preferred: dict[str, Any] = {}
    if info.chunks is not None:
        preferred = dict(zip(info.dimensions, info.chunks, strict=True))
        if info.dimensions == arrangement.dimensions:
            encoding["chunksizes"] = info.chunks
    if arrangement.step_axis is not None and stored.file_count > 1:
        dimension = arrangement.dimensions[arrangement.step_axis]
        lengths = np.diff(arrangement.file_starts).tolist()
        preferred[dimension] = chunks_within_files(lengths, preferred.get(dimension))
    # A stacked array of characters loses a dimension, and is in memory anyway.
    is_lazy = info.dtype is not None and math.prod(arrangement.shape) > 0
    return encoding | ({"preferred_chunks": preferred} if preferred and is_lazy else {})


def chunks_within_files(lengths: list[int], chunk_length: int | None) -> tuple[int, ...]:
    """The lengths of the chunks along the steps, which start anew in each file."""
    chunks: list[int] = []
    for length in filter(None, lengths):
        whole, rest = divmod(length, chunk_length or length)
        chunks += [chunk_length or length] * whole + [rest] * (rest > 0)
    return tuple(chunks)
