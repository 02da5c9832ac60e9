"""An input of the wrong kind gets a message that says what is taken."""

import io
import os

import fsspec
import h5py
import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray
import zarr
from support import DATA

import ncfeed

FILES = sorted((DATA / "storm").glob("*.nc4"))


def test_open_says_what_it_takes(storm):
    with (
        xarray.open_dataset(FILES[0]) as dataset,
        netCDF4.Dataset(FILES[0]) as netcdf,
        h5py.File(io.BytesIO(FILES[0].read_bytes())) as hdf5,
        FILES[0].open("rb") as file,
    ):
        for value, words in [
            (dataset, r'xarray.Dataset; pass .*encoding\["source"\]'),
            (dataset["T"], "xarray.DataArray; pass "),
            ([FILES[0], dataset], "xarray.Dataset; pass "),
            (netcdf, r"netCDF4.Dataset; pass its .filepath\(\)"),
            (hdf5, "h5py.File; pass its .filename"),
            (zarr.group(), "zarr.Group; pass the path"),
            (zarr.zeros(3), "zarr.Array; pass the path"),
            (netcdf["T"], "netCDF4.Variable; pass "),
            (hdf5["T"], "h5py.Dataset; pass "),
            (fsspec.open(FILES[0]), "fsspec.OpenFile; pass the URL"),
            ({"sfc": storm}, "a dict of series; ncfeed.join"),
            (file, r"an open file \(io.BufferedReader\)"),
            ([file], "an open file"),
            (io.StringIO("a.nc"), "an open file"),
            (FILES[0].read_bytes(), "the bytes of a file"),
            (bytearray(b"CDF"), "bytearray$"),
            (np.zeros((2, 2)), "numpy.ndarray$"),
            (storm, "ncfeed.Series$"),
            (None, "NoneType$"),
        ]:
            with pytest.raises(TypeError, match=f"^ncfeed.open takes the path .*, not {words}"):
                ncfeed.open(value)
        assert file.tell() == 0
        with pytest.raises(TypeError, match="^index takes a path, not an open file"):
            ncfeed.open(FILES, index=file)


@pytest.mark.parametrize("collect", [tuple, set, iter, dict.fromkeys, np.array, pd.Series])
def test_any_collection_of_paths_opens(storm, collect):
    assert ncfeed.open(collect([str(path) for path in FILES])).paths == storm.paths


def test_a_variable_of_paths_opens(storm):
    with h5py.File(io.BytesIO(), "w") as file:
        file["paths"] = [str(path) for path in FILES]
        assert ncfeed.open(file["paths"]).paths == storm.paths


def test_a_path_may_be_bytes():
    assert ncfeed.open(os.fsencode(FILES[0])).paths == ncfeed.open(FILES[0]).paths


def test_what_takes_a_series_says_so(storm):
    dataset = xarray.Dataset({"T": ("x", [1.0])})
    for call, words in [
        (lambda: ncfeed.GpuBuffer(dataset), "a series from ncfeed.open, not xarray.Dataset$"),
        (lambda: ncfeed.GpuBuffer("a.nc"), "a series from ncfeed.open, not 'a.nc'$"),
        (lambda: ncfeed.join({"a": dataset}), "a series from ncfeed.open, not xarray.Dataset$"),
        (lambda: ncfeed.GpuBuffer(FILES[0].read_bytes()), "not bytes$"),
        (lambda: ncfeed.Series("a.nc"), "call ncfeed.open"),
        (lambda: ncfeed.Statistics.load(FILES[0].read_bytes()), "a path, not the bytes of a file"),
        (
            lambda: xarray.open_dataset(storm, engine="ncfeed"),
            "takes the path .* not ncfeed.Series",
        ),
        (lambda: ncfeed.join([storm, storm]), "a dict of names and series.*, not list$"),
    ]:
        with pytest.raises(TypeError, match=words):
            call()


def test_common_slips_get_advice(storm, caplog):
    for call, words in [
        (lambda: storm.frames("T", normalize=(0, 1)), "spelt normalise"),
        (lambda: storm.batches("T", num_workers=4), "leave it out"),
        (lambda: storm.frames("T", at={"lat": 25.1}), "`nearest` takes the closest"),
        (lambda: storm.batches({"x": ncfeed.Stack("T", ["-1M"])}), "months .* numbers of steps"),
    ]:
        with pytest.raises((TypeError, ValueError), match=words):
            call()
    assert len(storm.frames("T", times="2021")) == 0
    assert "run from 2020-08-01T01:30:00 to 2020-08-04T13:30:00" in caplog.text
