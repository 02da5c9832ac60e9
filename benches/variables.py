"""Write archives with many variables, and time netCDF4-python on them.

    python benches/variables.py OUT write FORMAT SETS FILES VARIABLES
    python benches/variables.py FOLDER open

`write` makes SETS sets of FILES small files. Each set has VARIABLES variables of its own, with
synthetic values, and each file has one step. `open` prints the seconds that netCDF4-python takes to
open and close every file. Needs numpy and netCDF4.
"""

import sys
import time
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np

GRID = {"lat": 18, "lon": 36}
# A time whose bytes stand nowhere else in the file, so that copies can be given their own.
MARK = 123456.789


def write_template(path: Path, file_format: Any, names: list[str]) -> None:
    # A classic file that is written in memory is not copied each time that its header grows.
    with netCDF4.Dataset(path, "w", format=file_format, diskless=True, persist=True) as file:
        file.title = "synthetic"
        file.createDimension("time", None)
        file.createVariable("time", "f8", "time").units = "hours since 1980-01-01 00:00:00"
        for name, size in GRID.items():
            file.createDimension(name, size)
            file.createVariable(name, "f8", name).units = "degrees"
        for name in names:
            variable = file.createVariable(name, "f4", ("time", *GRID), fill_value=1e15)
            variable.setncatts({"units": "K", "long_name": f"the variable {name}"})
        file["time"][0] = MARK
        for name, size in GRID.items():
            file[name][:] = np.arange(size) * 10
        for name in names:
            file[name][0] = np.ones(list(GRID.values()))


def write(out: Path, file_format: str, sets: int, files: int, variables: int) -> None:
    # An archive gets its name only when it is whole.
    partial = out.with_name(f".{out.name}")
    partial.mkdir(parents=True, exist_ok=True)
    path = partial / "template"
    time_type = "<f8" if file_format == "NETCDF4" else ">f8"
    for first in range(0, sets * variables, variables):
        write_template(path, file_format, [f"v{first + at}" for at in range(variables)])
        before, after = path.read_bytes().split(np.array(MARK, time_type).tobytes())
        path.unlink()
        for index in range(files):
            hours = np.array(3 * index, time_type).tobytes()
            (partial / f"v{first}_{index}.nc").write_bytes(before + hours + after)
    partial.rename(out)


def seconds_to_open(folder: Path) -> float:
    paths = list(folder.iterdir())
    start = time.perf_counter()
    for path in paths:
        netCDF4.Dataset(path).close()
    return time.perf_counter() - start


if __name__ == "__main__":
    if sys.argv[2] == "open":
        print(seconds_to_open(Path(sys.argv[1])))
    else:
        write(Path(sys.argv[1]), sys.argv[3], *map(int, sys.argv[4:]))
