"""A simulation for test_follow.py: simulate.py FOLDER FORMAT close|sync STEPS PER_FILE PER_LINE

It closes or only syncs its file after each step, as fast as it can, and fails if it cannot have
HDF5's lock. It begins a new file every PER_FILE steps. After every PER_LINE steps it waits for a
line of input; if it only syncs, it does so in the middle of the next step.
"""

import sys
from pathlib import Path

import netCDF4
import numpy as np
from numpy.typing import NDArray

SHAPE = (24, 32)


def values(step: int) -> NDArray[np.float32]:
    """No two values of a run are alike."""
    size = SHAPE[0] * SHAPE[1]
    return np.arange(step * size, (step + 1) * size, dtype=np.float32).reshape(SHAPE)


def create(path: Path, file_format: str) -> netCDF4.Dataset:
    file = netCDF4.Dataset(path, "w", format=file_format)  # type: ignore[arg-type]
    for name, length in zip(["time", "y", "x"], [None, *SHAPE], strict=True):
        file.createDimension(name, length)
    file.createVariable("time", "f8", ["time"]).units = "hours since 2020-01-01"
    # Chunks of several steps are written anew, elsewhere in the file, for each step.
    for name in ["u", "v"]:
        file.createVariable(name, "f4", ["time", "y", "x"], zlib=True, chunksizes=(4, 12, 32))
    file.createVariable("height", "f4", ["y", "x"])[:] = values(0)
    return file


def main() -> None:
    folder, file_format, keeps_open = Path(sys.argv[1]), sys.argv[2], sys.argv[3] == "sync"
    steps, steps_per_file, steps_per_line = map(int, sys.argv[4:])
    for step in range(steps):
        number, index = divmod(step, steps_per_file)
        path = folder / f"out_{number}.nc"
        if index == 0:
            file = create(path, file_format)
        elif not keeps_open:
            file = netCDF4.Dataset(path, "a")
        file["time"][index] = step
        file["u"][index, :12] = values(step)[:12]
        file.sync()  # The file now has a torn step.
        if keeps_open and step > 0 and step % steps_per_line == 0:
            sys.stdin.readline()
        file["u"][index, 12:] = values(step)[12:]
        file["v"][index] = -values(step)
        if keeps_open and index + 1 < steps_per_file and step + 1 < steps:
            file.sync()
        else:
            file.close()
        if not keeps_open and (step + 1) % steps_per_line == 0:
            sys.stdin.readline()


if __name__ == "__main__":
    main()
