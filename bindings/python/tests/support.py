"""What the tests share: synthetic files, netCDF4's reading of them, and child processes."""

import functools
import importlib.util
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import netCDF4
import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[3]
DATA = ROOT / "data"
EXAMPLES = ROOT / "bindings/python/examples"
# pip's --target puts everything in one folder.
PREFIXES = [Path(importlib.util.find_spec("ncfeed").origin).parents[1], Path(sys.prefix)]
COMMAND = next(path for prefix in PREFIXES if (path := prefix / "bin/ncfeed").is_file())


def lacking(what):
    (pytest.fail if os.environ.get("NCFEED_TEST_GPU") == "1" else pytest.skip)(what)


def need_cuda_build_of(*libraries):
    """Which package that is depends on the machine's CUDA, so `make test-python` installs none."""
    if "cupy" in libraries and not importlib.util.find_spec("cupy"):
        lacking("CuPy is not installed")
    if "jax" in libraries and importlib.import_module("jax").default_backend() != "gpu":
        lacking("JAX is not installed for CUDA")


@functools.cache
def expected(folder, name):
    """All steps of a variable of data/, as netCDF4 reads them."""
    parts = []
    for path in sorted((DATA / folder).iterdir()):
        with netCDF4.Dataset(path) as file:
            parts.append(np.ma.filled(file[name][:].astype("f4"), np.nan))
    return np.concatenate(parts)


def numbered(step, shape=(4, 8)):
    """No two values of a series are alike, if frames have at most 100."""
    return (100 * step + np.arange(np.prod(shape)) % 100).reshape(shape).astype("f4")


def write(path, steps, *, shape=(4, 8), name="v", units="hours", calendar="standard", **storage):
    with netCDF4.Dataset(path, "w") as file:
        for dimension, size in zip(["time", "y", "x"], [len(steps), *shape], strict=True):
            file.createDimension(dimension, size)
        file.createVariable("time", "f8", "time")[:] = steps
        since = units if "since" in units else f"{units} since 2000-01-01"
        file["time"].setncatts({"units": since, "calendar": calendar})
        variable = file.createVariable(
            name, storage.pop("dtype", "f4"), ("time", "y", "x"), **storage
        )
        variable[:] = np.stack([numbered(step, shape) for step in steps])
    return path


def write_series(folder, files, steps_in_each, **options):
    for file in range(files):
        steps = range(file * steps_in_each, (file + 1) * steps_in_each)
        write(folder / f"{file:02}.nc", steps, **options)
    return folder


def python(script, *arguments):
    return [
        sys.executable,
        "-X",
        "faulthandler",
        "-c",
        textwrap.dedent(script),
        *map(str, arguments),
    ]


def run(command, folder=ROOT, **environment):
    """What a command prints. It must succeed."""
    done = subprocess.run(
        command,
        capture_output=True,
        text=True,
        timeout=240,
        cwd=folder,
        env=os.environ | environment,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def assert_same_dataset(ours, theirs):
    """The same values, coordinates and attributes, and the same types of values and attributes."""
    import xarray

    def types(dataset):
        found = {name: variable.dtype for name, variable in dataset.variables.items()}
        for name, owner in [("", dataset), *dataset.variables.items()]:
            found |= {(name, key): np.asarray(value).dtype for key, value in owner.attrs.items()}
        return {key: dtype.newbyteorder("=") for key, dtype in found.items()}

    declared = types(ours)
    xarray.testing.assert_identical(ours.load(), theirs)
    assert declared == types(ours) == types(theirs)
