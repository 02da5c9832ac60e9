"""Divides a series by the sets of files that its variables have, and merges their datasets.

Most series have one set. In CMIP each variable has its own, which repeats the coordinates.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import xarray

from .. import _core
from .._records import VariableInfo
from .._series import Series
from .dataset import DatasetBuilder, DatasetOptions, FileSet
from .storage import StoredVariable


@dataclass
class VariablesInSameFiles:
    steps: _core.Steps
    """Those of the first variable."""
    names: list[str] = field(default_factory=list)
    is_wanted: bool = False
    """Whether any of the variables is not dropped."""


def open_parts(series: Series, options: DatasetOptions) -> xarray.Dataset:
    is_group = any(name.startswith(options.prefix) for name in series.variables)
    if options.prefix and not is_group:
        raise OSError(f"{series.paths[0]} has no group {options.prefix[:-1]} with variables")
    builders = [DatasetBuilder(files, options) for files in file_sets(series, options)]
    check_same_times(builders)
    datasets = [builder.build() for builder in builders]
    dataset = datasets[0] if len(datasets) == 1 else merge(datasets)
    if options.prefix:
        dataset.attrs = {}  # They are those of the root.
    return dataset


def file_sets(series: Series, options: DatasetOptions) -> list[FileSet]:
    """The sets with steps come first. Each data variable belongs to one set.

    A dropped variable still shows which files belong together.
    """
    variables = options.variables_of(series)
    numeric = {name: info for name, info in variables.items() if info.dtype is not None}
    data = {name: info for name, info in numeric.items() if info.is_data} or numeric
    groups = group_by_files(series, data, options.dropped)
    if not groups:
        return [FileSet(series, None, frozenset(data))]
    if len(groups) > 1:
        groups = without_unions(groups)
    has_steps = any(info.step_axis is not None for info in data.values())

    def importance(name: str) -> tuple[bool, bool, int]:
        info = data[name]
        return info.step_axis is not None, name not in options.dropped, math.prod(info.shape)

    sets = []
    for group in [group for group in groups if group.is_wanted] or groups[:1]:
        lead = data[max(group.names, key=importance)]
        files = Series(series._core_series.files_with(data[group.names[0]].name))
        # Where no variable has a step dimension, each file is a step.
        is_static = has_steps and lead.step_axis is None
        foreign = frozenset(data.keys() - set(group.names))
        sets.append(FileSet(files, None if is_static else lead.name, foreign))
    return sorted(sets, key=lambda files: files.lead is None)


def group_by_files(
    series: Series, data: dict[str, VariableInfo], dropped: frozenset[str]
) -> list[VariablesInSameFiles]:
    groups: list[VariablesInSameFiles] = []
    for name, info in data.items():
        try:
            steps = series._core_series.steps(info.name)
        except ValueError as error:
            if name in dropped:
                continue
            error.add_note(f'drop_variables=["{name}"] leaves the variable out.')
            raise
        group = next((group for group in groups if group.steps.has_same_files(steps)), None)
        if group is None:
            groups.append(group := VariablesInSameFiles(steps))
        group.names.append(name)
        group.is_wanted |= name not in dropped
    return groups


def without_unions(groups: list[VariablesInSameFiles]) -> list[VariablesInSameFiles]:
    """A variable that several sets repeat, such as a model's `date`, joins one of those."""
    paths = [{path for path, _, _ in group.steps.files()} for group in groups]
    kept: list[int] = []
    for number in sorted(range(len(groups)), key=lambda number: len(paths[number])):
        inside = sorted(other for other in kept if paths[other] < paths[number])
        if paths[number] == set().union(*(paths[other] for other in inside)):
            host = max((groups[other] for other in inside), key=lambda group: group.is_wanted)
            host.names += groups[number].names
            host.is_wanted |= groups[number].is_wanted
        else:
            kept.append(number)
    return [groups[number] for number in sorted(kept)]


def check_same_times(builders: list[DatasetBuilder]) -> None:
    """xarray compares only coordinates, and a step dimension need not have one."""
    leads: dict[str, StoredVariable] = {}
    for builder in builders:
        if builder.lead is not None and builder.step_dimension is not None:
            first = leads.setdefault(builder.step_dimension, builder.lead)
            if first is not builder.lead and first.steps.dates() != builder.lead.steps.dates():
                raise ValueError(
                    f"{first.info.name} and {builder.lead.info.name} have different steps along "
                    f"{builder.step_dimension}; open their files separately, or leave one out with "
                    "drop_variables"
                )


def merge(datasets: list[xarray.Dataset]) -> xarray.Dataset:
    """Coordinates must agree. Of other variables that are repeated, such as bounds, one is kept."""
    taken: set[object] = set()
    distinct = []
    for dataset in datasets:
        distinct.append(dataset.drop_vars([name for name in dataset.data_vars if name in taken]))
        taken.update(dataset.data_vars)
    try:
        return xarray.merge(distinct, compat="equals", join="exact", combine_attrs="override")
    except ValueError as error:
        error.add_note(
            "The variables lie in different files, whose coordinates disagree. Open those files "
            "separately, or leave the variable out with drop_variables."
        )
        raise
