"""Read fields of real values, with which benches/workloads.py can fill its layouts.

  python benches/real_values.py pack OUT.npz SOURCE...   one small file, to take to another machine
  python benches/real_values.py store FOLDER SOURCE...   a .npy for each; prints names and paths

A source is FILE:VARIABLE or NAME=FILE:VARIABLE for a NetCDF file, or a .npz of named fields.
NAME=FILE.npz joins that file's fields into one, which is long enough for zstd's window. A field is
the first 2**20 values of its array, as float32 with NaN for missing.
"""

import argparse
import hashlib
import math
import re
import sys
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

MAX_VALUES = 1 << 20
# After a shuffle, a field of N values repeats every N bytes. Deflate looks back 32 KiB, and would
# turn the repeats of a shorter field into long matches.
MIN_VALUES = (32 << 10) + 1
NAME = r"\w[\w.-]*"

Field = NDArray[np.float32]


def first_values(array: Any) -> Field:
    """Reads little more of a large variable than is kept."""
    corner = []
    for axis in range(array.ndim):
        values_per_index = max(1, math.prod(array.shape[axis + 1 :]))
        corner.append(slice(math.ceil(MAX_VALUES / values_per_index)))
    values = np.ma.asarray(array[tuple(corner)]).astype("f4")
    return np.asarray(np.ma.filled(values, np.nan), "f4").ravel()[:MAX_VALUES]


def read_npz(path: str) -> Iterator[tuple[str, Field]]:
    with zipfile.ZipFile(path) as archive:
        if not archive.namelist():
            raise ValueError("it has no fields")
    with np.load(path) as arrays:
        for name in arrays:
            yield name, first_values(arrays[name])


def join_npz(source: str) -> Iterator[tuple[str, Field]]:
    name, path = source.split("=", 1)
    yield name, first_values(np.concatenate([field for _, field in read_npz(path)]))


def read_netcdf(source: str) -> Iterator[tuple[str, Field]]:
    import netCDF4

    parts = re.fullmatch(rf"(?:(?P<name>{NAME})=)?(?P<path>.+):(?P<variable>[^:]+)", source)
    if not parts:
        raise ValueError("expected FILE:VARIABLE, NAME=FILE:VARIABLE or FILE.npz")
    # libnetcdf would take a path that is no file for a URL.
    with netCDF4.Dataset(Path(parts["path"]).resolve(strict=True)) as file:
        try:
            variable = file[parts["variable"]]
        except (IndexError, KeyError):
            variable = None
        if not isinstance(variable, netCDF4.Variable):
            raise ValueError(f"no such variable; the file has: {', '.join(file.variables)}")
        yield parts["name"] or variable.name, first_values(variable)


def check(name: str, field: Field) -> None:
    if not re.fullmatch(NAME, name):
        raise ValueError(f"{name!r} cannot be part of a folder's name")
    if field.size < MIN_VALUES:
        raise ValueError(
            f"{name} has {field.size} values, and needs {MIN_VALUES} so that deflate "
            "cannot see it repeat"
        )
    if not np.isfinite(field).any():
        raise ValueError(f"the first {field.size} values of {name} are all missing")


def read(sources: list[str]) -> dict[str, Field]:
    fields: dict[str, Field] = {}
    for source in sources:
        reader: Callable[[str], Iterator[tuple[str, Field]]] = read_netcdf
        if source.endswith(".npz"):
            reader = join_npz if re.match(f"{NAME}=", source) else read_npz
        try:
            for name, field in reader(source):
                check(name, field)
                if name in fields:
                    raise ValueError(f"two fields are named {name}; use NAME=FILE:VARIABLE")
                fields[name] = field
        except (OSError, ValueError, TypeError, zipfile.BadZipFile) as error:
            sys.exit(f"{source}: {error}")
    return fields


def store(folder: Path, fields: dict[str, Field]) -> None:
    """A file's name has a digest of its values, so other values get another name."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, field in fields.items():
        digest = hashlib.sha256(field.tobytes()).hexdigest()[:12]
        path = folder / f"{name}-{digest}.npy"
        np.save(path, field)
        print(name, path, sep="\t")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("action", choices=["pack", "store"])
    parser.add_argument("out", type=Path)
    parser.add_argument("sources", nargs="+", metavar="SOURCE")
    args = parser.parse_args()
    if args.action == "store":
        store(args.out, read(args.sources))
        return
    if args.out.suffix != ".npz":
        parser.error(f"the output must end in .npz: {args.out}")
    arrays: dict[str, Any] = read(args.sources)
    args.out.parent.mkdir(parents=True, exist_ok=True)
    np.savez_compressed(args.out, **arrays)


if __name__ == "__main__":
    main()
