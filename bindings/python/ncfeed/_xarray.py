"""Converts fields to xarray objects. It is imported only when it is needed."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray
from numpy.typing import NDArray

from . import _core
from ._geometry import GeometryVariable
from ._metadata import FrameMetadata
from ._options import Channel
from ._records import Attribute, Dimension, Quantisation

DECODING_ATTRIBUTES = ["scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned"]
COORDINATE_ATTRIBUTES = ["long_name", "standard_name", "units", "calendar"]


@dataclass(frozen=True, eq=False)
class HostField:
    """A field's values in host memory, and everything that is needed to label them."""

    values: NDArray[Any]
    dimensions: tuple[Dimension, ...]
    geometries: list[_core.Geometry]
    """One for each frame."""
    is_static: bool
    quantisation: Quantisation | None
    steps: int | list[int]
    """The step of a frame, or the steps of a slot."""
    file_attributes: list[dict[str, Attribute]]
    """The variable's attributes in each file that the values come from."""
    channel: Channel
    metadata: FrameMetadata


def valid_attributes(field: HostField) -> dict[str, Attribute]:
    """The attributes that all the field's files agree on, and that still apply after decoding."""
    files = field.file_attributes
    names = dict.fromkeys(name for file in files for name in file)
    # Compare by `repr`, so that NaN equals itself.
    differing = [name for name in names if len({repr(file.get(name)) for file in files}) > 1]
    common = {name: files[0][name] for name in names if name not in differing}
    if field.metadata.is_raw(field.channel):
        if conflicts := [name for name in differing if name in DECODING_ATTRIBUTES]:
            raise ValueError(
                f"the files of these steps of {field.channel.name} differ in "
                f"{', '.join(conflicts)}, so their raw values cannot be labelled as one; load them "
                "decoded, or file by file"
            )
        return common
    is_scaled = field.channel._is_normalised() or field.channel.options.get("log1p")
    kept = ["long_name"] if is_scaled else ["long_name", "standard_name", "units"]
    fill = {} if field.metadata.sentinel is None else {"_FillValue": field.metadata.sentinel}
    if codes := field.quantisation:
        offset = codes.low - codes.spacing
        fill = {"_FillValue": 0, "scale_factor": codes.spacing, "add_offset": offset}
    return {name: common[name] for name in kept if name in common} | fill


def to_data_array(field: HostField) -> xarray.DataArray:
    name = field.channel.name
    values = field.values
    dimension_names = [dimension.name for dimension in field.dimensions]
    coordinates = dimension_coordinates(field.dimensions)
    step_dimensions = []
    if field.is_static:
        values = values.reshape([dimension.size for dimension in field.dimensions])
    else:
        # A frame still has a dimension called "time" if the series steps along another one.
        taken = [*dimension_names, *coordinates, name]
        time_name = unused_name("time", taken)
        step_name = unused_name("step", taken)
        times = field.metadata.steps._times_of(field.steps)
        if isinstance(field.steps, list):
            step_dimensions = [step_name if times is None else time_name]
        dimension_names = step_dimensions + dimension_names
        coordinates[step_name] = (step_dimensions, field.steps)
        if times is not None:
            coordinates[time_name] = (step_dimensions, times)
    grid = FrameGrid(field.dimensions, field.geometries, step_dimensions)
    coordinates |= auxiliary_coordinates(grid, [*coordinates, name])
    return xarray.DataArray(values, coordinates, dimension_names, name, valid_attributes(field))


def dimension_coordinates(dimensions: tuple[Dimension, ...]) -> dict[str, Any]:
    coordinates: dict[str, Any] = {}
    for dimension in dimensions:
        if dimension.stations is not None:
            coordinates[dimension.name] = [cell.name for cell in dimension.stations]
        elif dimension.coordinate:
            name_without_group = dimension.coordinate.rpartition("/")[2]
            attributes = {"units": dimension.units} if dimension.units else {}
            coordinates[name_without_group] = (dimension.name, dimension.values, attributes)
    return coordinates


@dataclass(frozen=True, eq=False)
class FrameGrid:
    """What the auxiliary coordinates of an array come from."""

    dimensions: tuple[Dimension, ...]
    geometries: list[_core.Geometry]
    """One for each frame."""
    step_dimensions: list[str]
    """The name of the array's step dimension, if it has one."""


def auxiliary_coordinates(grid: FrameGrid, taken: list[str]) -> dict[str, Any]:
    """The coordinates of the geometry whose names are not taken. This reads the files."""
    coordinates: dict[str, Any] = {}
    for found in grid.geometries[0].coordinates() if grid.geometries else []:
        name = found.name().rpartition("/")[2]
        try:
            if name not in taken and (coordinate := to_coordinate(grid, found)):
                coordinates[name] = coordinate
        except (OSError, NotImplementedError) as error:
            logging.getLogger("ncfeed").warning("%s; the copy lacks the coordinate %s", error, name)
    return coordinates


def to_coordinate(
    grid: FrameGrid, found: _core.GeometryVariable
) -> tuple[list[str], NDArray[Any], dict[str, Attribute]] | None:
    """None for one that only labels the steps, or has dimensions that the array lacks."""
    variable = GeometryVariable(found)
    attributes = variable.attributes
    labels = found.labels()
    dimensions = list(variable.dimensions if labels is None else variable.dimensions[:1])
    labels_steps = found.has_steps() or " since " in str(attributes.get("units"))
    is_on_frame = {dimension.name for dimension in grid.dimensions}.issuperset(dimensions)
    if not is_on_frame or (labels_steps and not dimensions):
        return None
    try:
        values: NDArray[Any] = variable.values if labels is None else np.array(labels, str)
    except TypeError:  # It is neither numbers nor labels.
        return None
    if grid.step_dimensions and found.has_steps():
        frames = [geometry.variable(f"/{variable.name}") for geometry in grid.geometries]
        values = np.stack([GeometryVariable(frame).values for frame in frames])
        dimensions = grid.step_dimensions + dimensions
    kept = {name: attributes[name] for name in COORDINATE_ATTRIBUTES if name in attributes}
    return dimensions, values, kept


def to_dataset(channels: Mapping[str, xarray.DataArray]) -> xarray.Dataset:
    """A dimension that conflicts with an earlier channel's gets its channel's name as a suffix."""
    arrays: dict[str, xarray.DataArray] = {}
    for channel, array in channels.items():
        # An auxiliary coordinate may be a channel too.
        array = array.drop_vars(
            [name for name in channels if name in array.coords and name not in array.dims]
        )
        conflicts = {
            name
            for name in [*array.dims, *array.coords]
            for other in arrays.values()
            if name in [*other.dims, *other.coords]
            and not array[name].variable.equals(other[name].variable)
        }
        conflicts |= {dimension for name in conflicts for dimension in array[name].dims}
        conflicts |= {name for name in array.coords if conflicts.intersection(array[name].dims)}
        arrays[channel] = array.rename({name: f"{name}_{channel}" for name in conflicts})
    return xarray.Dataset(arrays)


def unused_name(name: str, taken: list[str]) -> str:
    return unused_name(f"{name}_", taken) if name in taken else name
