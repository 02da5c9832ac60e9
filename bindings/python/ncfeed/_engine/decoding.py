"""Decodes each file's part of a variable by that file's attributes, with xarray's results.

xarray decodes on one thread, and by one set of attributes. So ncfeed decodes while it reads,
wherever its rules give the same values. Otherwise xarray decodes each run of files.
"""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import xarray
from numpy.typing import NDArray
from xarray import conventions

from .arrays import Indices, LazyArray, Source, at_indices, lazily
from .storage import MASKS, PACKING, TIME_ATTRIBUTES, VALID_RANGE, FileRun, has_time_units

Decoders: TypeAlias = Mapping[str, Any]
"""xarray's decoding keywords."""


@dataclass(frozen=True, eq=False)
class EncodedVariable:
    """A numeric variable of a dataset, as its files store it."""

    name: str
    source: Source
    runs: list[FileRun]
    run_starts: NDArray[np.intp]
    """The index along the step axis at which each run starts, and then the axis's length."""

    def of_run(self, number: int) -> LazyArray:
        """The stored values of one run."""
        source = self.source
        if source.step_axis is not None:
            indices = range(*self.run_starts[number : number + 2])
            shape = list(source.shape)
            shape[source.step_axis] = len(indices)
            source = replace(source, shape=tuple(shape), steps=at_indices(source.steps, indices))
        return LazyArray(source, self.runs[number].dtype)

    def decode(self, number: int, stored: Any, decoders: Decoders) -> xarray.Variable:
        """Has xarray decode values of one run."""
        variable = xarray.Variable(self.source.dimensions, stored, self.runs[number].attributes)
        return conventions.decode_cf_variables({self.name: variable}, {}, **decoders)[0][self.name]

    def differing_attributes(self) -> set[str]:
        first, *others = (run.attributes for run in self.runs)
        names = {name for run in self.runs for name in run.attributes}
        return {
            name
            for name in names
            if any(not is_same(other.get(name), first.get(name)) for other in others)
        }


def is_same(first: Any, second: Any) -> bool:
    if first is None or second is None or isinstance(first, str) or isinstance(second, str):
        return type(first) is type(second) and bool(first == second)
    return np.array_equal(first, second, equal_nan=True)


class ArrayDecodedByRuns(LazyArray):
    """Stored values, which xarray decodes by the attributes of each run of files."""

    def __init__(self, encoded: EncodedVariable, dtype: np.dtype[Any], decoders: Decoders) -> None:
        super().__init__(encoded.source, dtype)
        self.encoded = encoded
        self.decoders = decoders
        self.has_one_type = len({run.dtype for run in encoded.runs}) == 1

    def read(self, key: list[Indices]) -> NDArray[Any]:
        axis = self.source.step_axis
        assert axis is not None, "only steps lie in several files"
        indices = np.asarray(key[axis])
        run_numbers = np.searchsorted(self.encoded.run_starts, indices, "right") - 1
        ends = [*(np.flatnonzero(np.diff(run_numbers)) + 1), len(indices)]
        # One read of all runs keeps all cores busy.
        all_stored = self.source.read(key, "raw") if self.has_one_type else None
        values = np.empty([len(along_axis) for along_axis in key], self.dtype)
        for start, end in zip([0, *ends], ends, strict=False):
            part = (*[slice(None)] * axis, slice(start, end))
            if all_stored is None:
                stored = self.source.read(
                    [*key[:axis], indices[start:end], *key[axis + 1 :]], "raw"
                )
            else:
                stored = all_stored[part]
            decoded = self.encoded.decode(run_numbers[start], stored, self.decoders).values
            np.copyto(values[part], decoded, "same_kind")
        return values


def decode_all_files(
    encoded: EncodedVariable, first: xarray.Variable, decoders: Decoders, valid_range: bool
) -> xarray.Variable:
    """Extends `first`, which is the first run as xarray has decoded it, to all runs."""
    differing = encoded.differing_attributes()
    check_are_decoded(encoded, differing & set(first.attrs))
    dtype, decoders = common_dtype(encoded, first, decoders)
    is_masked = option_of(decoders["mask_and_scale"], encoded.name) and dtype.kind in "iuf"
    if is_masked and valid_range and any(name in first.attrs for name in VALID_RANGE):
        array = decoded_by_ncfeed(encoded.source, np.promote_types(dtype, np.float32))
    elif is_masked and all(decodes_as_in_xarray(run, dtype) for run in encoded.runs):
        array = decoded_by_ncfeed(encoded.source, dtype)
    elif len(encoded.runs) > 1:
        array = ArrayDecodedByRuns(encoded, dtype, decoders)
    else:
        return first
    encoding = dict(first.encoding)
    stored_types = {run.dtype for run in encoded.runs}
    if differing.intersection(PACKING) or len(stored_types) > 1 or array.dtype != first.dtype:
        # The first file's encoding may not hold the others' values, so it must not be written with.
        for name in [*PACKING, *MASKS, "_Unsigned", "dtype"]:
            encoding.pop(name, None)
    return xarray.Variable(first.dims, lazily(array), first.attrs, encoding)


def option_of(option: Any, name: str) -> bool:
    """A decoding keyword may be a mapping by variable."""
    return bool(option.get(name, True) if isinstance(option, Mapping) else option)


def check_are_decoded(encoded: EncodedVariable, undecoded: set[str]) -> None:
    """Refuses to label values with the first file's attributes, where other files need others."""
    if not has_time_units(encoded.runs[0].attributes):
        # Other units have been found equal, or were allowed to differ.
        undecoded = undecoded.difference(TIME_ATTRIBUTES)
    if undecoded:
        raise ValueError(
            f"the files differ in {', '.join(sorted(undecoded))} of {encoded.name}, so its values "
            "must be decoded; switch its decoding on, or leave it out with drop_variables"
        )


def common_dtype(
    encoded: EncodedVariable, first: xarray.Variable, decoders: Decoders
) -> tuple[np.dtype[Any], Decoders]:
    """The type that holds the decoded values of all runs, and the keywords that decode to it."""
    if len(encoded.runs) == 1:
        return first.dtype, decoders

    def types_of(run: FileRun) -> tuple[object, ...]:
        return run.dtype, *((name, type(value)) for name, value in run.attributes.items())

    # The last run of each kind. Times that NumPy cannot hold are the first or the last.
    numbers = {types_of(run): number for number, run in enumerate(encoded.runs)}.values()
    with warnings.catch_warnings(action="ignore"):
        others = [
            encoded.decode(number, lazily(encoded.of_run(number)), decoders) for number in numbers
        ]
    dtypes = {variable.dtype for variable in [first, *others]}
    if np.dtype(object) in dtypes and len(dtypes) > 1:
        as_cftime = xarray.coders.CFDatetimeCoder(use_cftime=True)
        return np.dtype(object), {**decoders, "decode_times": as_cftime, "use_cftime": None}
    if len({dtype.kind if dtype.kind in "mM" else "" for dtype in dtypes}) > 1:
        raise ValueError(f"{encoded.name} is a time in only some of the files")
    return np.result_type(*dtypes), decoders


def decoded_by_ncfeed(source: Source, dtype: np.dtype[Any]) -> LazyArray:
    return LazyArray(source, dtype, f"f{8 * dtype.itemsize}")


def decodes_as_in_xarray(run: FileRun, dtype: np.dtype[Any]) -> bool:
    """Whether ncfeed's rules give the very values of `dtype` that xarray's give."""
    attributes = run.attributes
    # Without a `_FillValue`, ncfeed masks netCDF's default fill, and xarray does not.
    if dtype not in (np.float32, np.float64) or "_FillValue" not in attributes:
        return False
    # xarray compares with a mask after it has converted the values, which rounds large integers.
    if "_Unsigned" in attributes or (run.dtype.kind in "iu" and run.dtype.itemsize > 4):
        return False
    if not all(can_hold(run.dtype, attributes[name]) for name in MASKS if name in attributes):
        return False
    packing = [attributes[name] for name in PACKING if name in attributes]
    if not all(isinstance(number, np.float32 | float) for number in packing):
        return False
    packing_types = {np.result_type(number) for number in packing}
    # ncfeed computes in this type. xarray computes in that of its result.
    computed = np.result_type(run.dtype, np.float32, *packing_types)
    return computed == dtype and len(packing_types) <= 1


def can_hold(dtype: np.dtype[Any], numbers: Any) -> bool:
    if isinstance(numbers, str) or np.size(numbers) == 0:
        return False
    if isinstance(numbers, dtype.type):
        return True
    with np.errstate(all="ignore"):
        return np.array_equal(np.asarray(numbers).astype(dtype), numbers, equal_nan=True)
