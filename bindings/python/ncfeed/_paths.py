"""Checks what a caller gives as paths."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]

WHAT_OPEN_TAKES = (
    "ncfeed.open takes the path or URL of a file, a Zarr store, a folder, a glob or an index, "
    "or a list of them"
)

# How to get the path of what each package has opened.
HINTS = {
    "fsspec": "the URL, with any options in storage=",
    "h5py": "its .filename",
    "netCDF4": "its .filepath()",
    "xarray": 'the paths that xarray opened, which .encoding["source"] has for one file',
    "zarr": "the path or URL of its store",
}


def type_name(value: object) -> str:
    """Such as `xarray.Dataset`. The value's `repr` could fill the screen."""
    package = type(value).__module__.partition(".")[0].lstrip("_")
    name = type(value).__name__
    return name if package == "builtins" else f"{package}.{name}"


def hint_for(value: object) -> str | None:
    return HINTS.get(type_name(value).partition(".")[0])


def is_path(value: object) -> bool:
    return isinstance(value, str | bytes | os.PathLike)


def is_series(value: object) -> bool:
    return type_name(value) == "ncfeed.Series"


def is_open_data(value: object) -> bool:
    """Whether iterating would give lines, values or the names of variables, rather than paths."""
    # A plain dict or a column of pandas has keys too, and can hold paths.
    is_collection = isinstance(value, dict) or hasattr(value, "tolist")
    if hasattr(value, "read") or (hasattr(value, "keys") and not is_collection):
        return True
    # An array of numbers in a file is refused unread. An array of strings may list paths.
    is_array = hint_for(value) is not None and hasattr(value, "__array__")
    return is_array and getattr(getattr(value, "dtype", None), "kind", "O") in "biuf"


def refusal(value: object, expected: str) -> TypeError:
    name = type_name(value)
    hint = hint_for(value)
    if not hint and (hasattr(value, "readinto") or hasattr(value, "readline")):
        return TypeError(f"{expected}, not an open file ({name}); pass the file's path")
    return TypeError(f"{expected}, not {name}" + (f"; pass {hint}" if hint else ""))


def path_text(path: PathLike, expected: str) -> str:
    if not is_path(path):
        raise refusal(path, expected)
    text = os.fsdecode(path)
    # No path has a NUL, and every NetCDF file has.
    if "\0" in text and not isinstance(path, str | os.PathLike):
        raise TypeError(f"{expected}, not the bytes of a file; write them to a file first")
    return os.path.expanduser(text)


def path_texts(paths: PathLike | Iterable[PathLike]) -> list[str]:
    """The argument of `ncfeed.open`, as a list."""
    if isinstance(paths, str | bytes | os.PathLike):
        return [path_text(paths, WHAT_OPEN_TAKES)]
    if is_open_data(paths) or isinstance(paths, bytearray | memoryview):
        raise refusal(paths, WHAT_OPEN_TAKES)
    if isinstance(paths, dict) and any(map(is_series, paths.values())):
        raise TypeError(f"{WHAT_OPEN_TAKES}, not a dict of series; ncfeed.join takes that")
    try:
        items = iter(paths)
    except TypeError:
        raise refusal(paths, WHAT_OPEN_TAKES) from None
    return [path_text(path, WHAT_OPEN_TAKES) for path in items]
