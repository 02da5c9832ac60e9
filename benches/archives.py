"""Write an archive of many small files: python benches/archives.py OUT COUNT [FLAG].

Each has a synthetic header like MERRA-2's: 15 variables of 12 attributes on a 72 x 361 x 576 grid,
and one step. No data is written but the coordinates. `--no-hints` removes `_Netcdf4Coordinates`,
which older libraries do not write. `--varied` gives each variable other attributes than it has in
the neighbouring files. Needs numpy, netCDF4 and h5py.
"""

import sys
from pathlib import Path

import h5py  # type: ignore[import-untyped]
import netCDF4
import numpy as np

GRID = {"lev": 72, "lat": 361, "lon": 576}
# A time whose bytes stand nowhere else in the file, so that copies can be given their own.
MARK = np.float64(123456.789)


def write_template(path: Path, variant: int) -> None:
    with netCDF4.Dataset(path, "w") as file:
        for name, size in GRID.items():
            file.createDimension(name, size)
            file.createVariable(name, "f8", name, zlib=True)[:] = np.arange(size) * 0.625
        file.createDimension("time", None)
        time = file.createVariable("time", "f8", "time", chunksizes=(1,))
        time.units = "hours since 1980-01-01 00:00:00"
        time[0] = MARK
        for number in range(15):
            variable = file.createVariable(
                f"other{number}" if number else "v",
                "f4",
                ("time", *GRID),
                zlib=True,
                chunksizes=(1, 1, 91, 144),
                fill_value=1e15,
            )
            variable.units = "K"
            variable.setncatts({f"text{i}": f"attribute {i} of {number}" for i in range(5)})
            variable.setncatts({f"number{i}": np.float32(i + variant) for i in range(5)})


def remove_hints(path: Path) -> None:
    with h5py.File(path, "r+") as file:
        for dataset in file.values():
            del dataset.attrs["_Netcdf4Coordinates"]


def main(out: str, count: str, *flags: str) -> None:
    # An archive gets its name only when it is whole.
    partial = Path(out).with_name(f".{Path(out).name}")
    partial.mkdir(parents=True, exist_ok=True)
    path = partial / "template"
    templates = []
    for variant in range(101 if "--varied" in flags else 1):
        write_template(path, variant)
        if "--no-hints" in flags:
            remove_hints(path)
        templates.append(path.read_bytes().split(MARK.tobytes()))
        path.unlink()
    for index in range(int(count)):
        before, after = templates[index % len(templates)]
        time = np.float64(3 * index).tobytes()
        (partial / f"synthetic.{index}.nc4").write_bytes(before + time + after)
    partial.rename(out)


if __name__ == "__main__":
    main(*sys.argv[1:])
