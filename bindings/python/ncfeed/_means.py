"""`Series.mean` and `merge_means`, which give xarray datasets."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import xarray

from ._options import Channel
from ._read import to_numpy
from ._records import VariableInfo, to_dimensions
from ._steps import Steps
from ._xarray import (
    FrameGrid,
    auxiliary_coordinates,
    dimension_coordinates,
    to_dataset,
    unused_name,
)

GROUPING_ATTRIBUTE = "ncfeed_mean_by"
"""Only the means of a shard have this global attribute, and the counts that merging needs."""
COUNT_SUFFIX = "_count"
SEASONS = ["DJF", "MAM", "JJA", "SON"]


def to_mean_dataset(
    fields: dict[str, Any], by: str, channels: list[Channel], variables: Mapping[str, VariableInfo]
) -> xarray.Dataset:
    """`fields` are the engine's results."""
    arrays = {}
    results = zip(channels, fields["channels"], fields["values"], strict=True)
    for channel, described, values in results:
        array = labelled(to_numpy(values), described, by, fields)
        attributes = variables[channel.variable].attributes
        kept = ["long_name"] + ([] if channel.options.get("log1p") else ["standard_name", "units"])
        array.attrs = {name: attributes[name] for name in kept if name in attributes}
        arrays[channel.name] = array.assign_attrs(cell_methods=described["cell_methods"])
        if described["counts"] is not None:
            counts = labelled(to_numpy(described["counts"]), described, by, fields)
            arrays[channel.name + COUNT_SUFFIX] = counts.fillna(0)
    is_shard = len(arrays) > len(channels)
    return to_dataset(arrays).assign_attrs({GROUPING_ATTRIBUTE: by} if is_shard else {})


def labelled(
    values: np.ndarray[Any, Any], described: dict[str, Any], by: str, fields: dict[str, Any]
) -> xarray.DataArray:
    dimensions = to_dimensions(described["dimensions"])
    names = [dimension.name for dimension in dimensions]
    shape = [dimension.size for dimension in dimensions]
    changing = [name.rpartition("/")[2] for name in described["changing_coordinates"]]
    of_frame = dimension_coordinates(dimensions)
    coordinates = {name: values for name, values in of_frame.items() if name not in changing}
    if by == "all":
        # A shard may have no step, and then has no group.
        values = values if values.size else np.full(shape, np.nan)
    else:
        name, of_groups = group_coordinates(by, fields, [*names, *coordinates])
        if name in names:
            raise ValueError(f"the frames have a dimension {name}, so no mean can be by {by}")
        names, shape = [name, *names], [len(fields["keys"]), *shape]
        coordinates |= of_groups
    geometries = [] if described["geometry"] is None else [described["geometry"]]
    grid = FrameGrid(dimensions, geometries, [])
    coordinates |= auxiliary_coordinates(grid, [*coordinates, *changing])
    return xarray.DataArray(values.reshape(shape), coordinates, names)


def group_coordinates(
    by: str, fields: dict[str, Any], taken: list[str]
) -> tuple[str, dict[str, Any]]:
    """The name of the dimension of the groups, and its coordinates."""
    keys = np.array(fields["keys"], np.int64)
    times = Steps(fields["steps"])._times_of(keys) if by == "step" else None
    if times is not None:
        # A forecast's lead times may be called "step".
        return "time", {"time": times, unused_name("step", taken): ("time", keys)}
    return by, {by: np.array(fields["labels"], str) if by == "season" else keys}


def merge(parts: Iterable[xarray.Dataset]) -> xarray.Dataset:
    shards = list(parts)
    groupings = {getattr(shard, "attrs", {}).get(GROUPING_ATTRIBUTE) for shard in shards}
    if len(groupings) != 1 or None in groupings:
        raise ValueError("expected the results of mean(..., shard=...), all with the same `by`")
    by = groupings.pop()
    counted = [str(name) for name in shards[0] if f"{name}{COUNT_SUFFIX}" in shards[0]]
    methods = {tuple(shard[name].attrs["cell_methods"] for name in counted) for shard in shards}
    if len(methods) > 1:
        raise ValueError(f"the means differ in their weights: {' and '.join(map(str, methods))}")
    dimension = "shard" if by == "all" else str(shards[0][counted[0]].dims[0])
    joined = xarray.concat(shards, dimension, coords="minimal", compat="equals", join="exact")
    if by == "step":
        numbers = [name for name in joined.coords if str(name).rstrip("_") == "step"]
        step = next(name for name in numbers if joined[name].dims == (dimension,))
        return joined[counted].sortby(step).drop_attrs(deep=False)

    def total(array: xarray.DataArray) -> xarray.DataArray:
        return (array if by == "all" else array.groupby(by)).sum(dimension, skipna=False)

    means = {}
    for name in counted:
        counts = joined[name + COUNT_SUFFIX]
        sums = (joined[name] * counts).where(counts > 0, 0)
        means[name] = (total(sums) / total(counts)).assign_attrs(joined[name].attrs)
    merged = xarray.Dataset(means)
    if by == "season":
        return merged.sel(season=[season for season in SEASONS if season in merged["season"]])
    return merged
