"""Write the metadata of a large archive: python benches/wide_store.py OUT.

Like ARCO-ERA5, the store has 277 arrays along 1,323,648 hourly steps. Only its coordinates have
chunks. OUT gets `consolidated.zarr` and `unconsolidated.zarr`.
"""

import sys
from pathlib import Path

import numpy as np
import zarr

ARRAYS = 277
COORDINATES = {
    "time": np.arange(1_323_648),
    "level": np.arange(37),
    "latitude": np.linspace(90, -90, 721),
    "longitude": np.arange(1440) / 4,
}


def write(path: Path) -> None:
    group = zarr.create_group(path, zarr_format=2)
    for name, values in COORDINATES.items():
        array = group.create_array(name, data=values, chunks=(1 << 16,), fill_value=None)
        array.attrs["_ARRAY_DIMENSIONS"] = [name]
    group["time"].attrs["units"] = "hours since 1900-01-01 00:00:00"
    shape = tuple(map(len, COORDINATES.values()))
    for number in range(ARRAYS - len(COORDINATES)):
        group.create_array(
            "v" if number == 0 else f"v{number}",
            shape=shape,
            chunks=(1, *shape[1:]),
            dtype="f4",
            fill_value=np.nan,
            attributes={"_ARRAY_DIMENSIONS": list(COORDINATES), "long_name": f"synthetic {number}"},
        )


def main(out: Path) -> None:
    # The stores get their folder's name only when they are whole.
    partial = out.with_name(f".{out.name}")
    write(partial / "consolidated.zarr")
    zarr.consolidate_metadata(partial / "consolidated.zarr")
    write(partial / "unconsolidated.zarr")
    partial.rename(out)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
