"""Filters for which libnetcdf needs a plugin, as netCDF4 and h5py write them."""

import h5py
import numpy as np
import pytest
from support import numbered, write

import ncfeed

SHAPE = (150, 256)


def assert_plays(path, device):
    # The direct reader never calls libnetcdf, which would find the plugins that netCDF4 brings.
    with ncfeed.open(path, reader="direct").frames("v", device=device) as frames:
        played = [frame["v"].to_numpy() for frame in frames]
    np.testing.assert_array_equal(played, [numbered(step, SHAPE) for step in range(3)])


@pytest.mark.parametrize("shuffle", [0, 1, 2])
@pytest.mark.parametrize("compressor", ["lz", "lz4", "lz4hc", "zlib", "zstd"])
def test_blosc(tmp_path, device, compressor, shuffle):
    storage = {"compression": f"blosc_{compressor}", "blosc_shuffle": shuffle}
    path = write(tmp_path / "a.nc", range(3), shape=SHAPE, chunksizes=(2, *SHAPE), **storage)
    assert path.stat().st_size < 3 * numbered(0, SHAPE).nbytes
    assert_plays(path, device)


def test_bzip2(tmp_path, device):
    assert_plays(write(tmp_path / "a.nc", range(3), shape=SHAPE, compression="bzip2"), device)


def test_lzf(tmp_path, device):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        values = [numbered(step, SHAPE) for step in range(3)]
        file.create_dataset("v", data=values, compression="lzf", shuffle=True, fletcher32=True)
        file["time"] = np.arange(3.0)
        file["time"].attrs["units"] = "hours since 2000-01-01"
        file["time"].make_scale("time")
        file["v"].dims[0].attach_scale(file["time"])
    assert_plays(tmp_path / "a.h5", device)
