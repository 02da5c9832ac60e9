"""Labelled copies of fields. The only module that needs xarray."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import xarray

from ._records import Attribute, attributes_of

if TYPE_CHECKING:
    from ._arrays import Field

DECODING = ["scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned"]


def attributes(field: Field) -> dict[str, Attribute]:
    """Those that hold for these values: of their own files, and not undone by decoding."""
    files = [attributes_of(own) for own in field._lease.attributes(field._index)]
    # By their text, in which NaN equals itself.
    names = dict.fromkeys(name for file in files for name in file)
    differing = [name for name in names if len({repr(file.get(name)) for file in files}) > 1]
    common = {name: files[0][name] for name in names if name not in differing}
    if field._source.is_raw:
        if clashes := [name for name in differing if name in DECODING]:
            raise ValueError(
                f"the files of these steps of {field.name} differ in {', '.join(clashes)}, so "
                "their raw values cannot be labelled as one; load them decoded, or file by file"
            )
        return common
    options = field._source.channels[field._index].options
    is_scaled = options.get("normalise") is not None or options.get("normalise_along") is not None
    kept = ["long_name"] if is_scaled else ["long_name", "standard_name", "units"]
    fill = {} if field._source.sentinel is None else {"_FillValue": field._source.sentinel}
    return {name: common[name] for name in kept if name in common} | fill


def data_array(field: Field) -> xarray.DataArray:
    values, dimensions, steps = field.to_numpy(), field.dimensions, field._steps
    names = [own.name for own in dimensions]
    coordinates: dict[str, Any] = {
        own.coordinate.rpartition("/")[2]: (
            own.name,
            own.values,
            {"units": own.units} if own.units else {},
        )
        for own in dimensions
        if own.coordinate
    }
    if field.is_static:
        values = values.reshape([own.size for own in dimensions])
    else:
        # A frame keeps its own time dimension where something else is stepped along.
        time, step = (unused(name, [*names, *coordinates, field.name]) for name in ("time", "step"))
        times = field._source.steps._times_of(steps)
        along = [step if times is None else time] if isinstance(steps, list) else []
        names = along + names
        coordinates[step] = (along, steps)
        if times is not None:
            coordinates[time] = (along, times)
    return xarray.DataArray(values, coordinates, names, field.name, attributes(field))


def dataset(fields: Iterable[Field]) -> xarray.Dataset:
    """A dimension that differs from an earlier channel's gets the channel's name added."""
    arrays: dict[str, xarray.DataArray] = {}
    for field in fields:
        array = data_array(field)
        clashes = {
            name
            for name in [*array.dims, *array.coords]
            for other in arrays.values()
            if name in [*other.dims, *other.coords]
            and not array[name].variable.equals(other[name].variable)
        }
        clashes |= {along for name in clashes for along in array[name].dims}
        clashes |= {name for name in array.coords if clashes.intersection(array[name].dims)}
        arrays[field.name] = array.rename({name: f"{name}_{field.name}" for name in clashes})
    return xarray.Dataset(arrays)


def unused(name: str, taken: list[str]) -> str:
    return unused(f"{name}_", taken) if name in taken else name
