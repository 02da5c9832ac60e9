"""The xarray engine: `xarray.open_dataset(paths, engine="ncfeed")`.

Each module imports only those below it:

    parts       divides a series by its sets of files, and merges their datasets
    dataset     builds the dataset of one set of files
    decoding    has xarray or ncfeed decode a variable, by each file's own attributes
    storage     how the files store a variable: types, attributes and texts
    arrays      reads what xarray indexes
"""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

import xarray
from xarray.backends import BackendEntrypoint

from .. import _series
from .dataset import DatasetOptions, DataVars
from .parts import open_parts


class Engine(BackendEntrypoint):
    """Opens a folder, a glob, a list of files, a URL or an index as one lazy dataset."""

    description = "Open a series of NetCDF files or Zarr stores as one dataset, with ncfeed"
    # xarray cannot find these itself in a signature with `**`. It sets those that decode to False
    # for `decode_cf=False`.
    open_dataset_parameters = (
        "filename_or_obj",
        "drop_variables",
        "mask_and_scale",
        "decode_times",
        "decode_timedelta",
        "concat_characters",
        "use_cftime",
        "decode_coords",
    )

    def guess_can_open(self, filename_or_obj: Any) -> bool:
        """Claims only an index, which no other engine reads."""
        is_path = isinstance(filename_or_obj, str | os.PathLike)
        return is_path and os.fsdecode(filename_or_obj).endswith(".ncfeed")

    def open_dataset(
        self,
        filename_or_obj: Any,
        *,
        drop_variables: str | Iterable[str] | None = None,
        mask_and_scale: Any = True,
        decode_times: Any = True,
        decode_timedelta: Any = None,
        concat_characters: Any = True,
        use_cftime: Any = None,
        decode_coords: Any = True,
        group: str | None = None,
        data_vars: DataVars = "all",
        valid_range: bool = False,
        **keywords: Any,
    ) -> xarray.Dataset:
        """Takes xarray's decoding keywords, those of `ncfeed.open`, and these:

        group: the group whose variables are opened, in place of the root.
        data_vars: which data variables without the step dimension gain it, where there are several
            files: `"all"`, those that are `"different"` in the last file, or `"minimal"` for none.
        valid_range: whether values outside the valid range are missing. As in xarray, they are not.
        """
        if data_vars not in ("all", "different", "minimal"):
            raise ValueError(f'data_vars is "all", "different" or "minimal", not {data_vars!r}')
        dropped = [drop_variables] if isinstance(drop_variables, str) else drop_variables
        group = (group or "").strip("/")
        options = DatasetOptions(
            prefix=f"{group}/" if group else "",
            dropped=frozenset(() if dropped is None else dropped),
            data_vars=data_vars,
            valid_range=valid_range,
            is_dated_by_name=keywords.get("time_from_name") is not None,
            coalesced=keywords.get("coalesce"),
            decoders={
                "mask_and_scale": mask_and_scale,
                "decode_times": decode_times,
                "decode_timedelta": decode_timedelta,
                "concat_characters": concat_characters,
                "use_cftime": use_cftime,
                "decode_coords": decode_coords,
            },
        )
        series = _series.open(filename_or_obj, valid_range=valid_range, **keywords)
        return open_parts(series, options)
