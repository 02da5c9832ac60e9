"""On real files, the engine's datasets are `open_mfdataset`'s, but for what docs/xarray.md lists.

NCFEED_SUITE names a folder with `corpus/SOURCE/FILE`, where a FILE may be a folder of one series,
and with zipped stores in `zarr/`.
"""

import os
import zipfile
from functools import partial
from pathlib import Path

import netCDF4
import numpy as np
import pytest
import xarray
from support import assert_same_dataset

import ncfeed

SUITE = Path(os.environ.get("NCFEED_SUITE", "no suite"))
SERIES = sorted(SUITE.glob("corpus/*/*"))
STORES = sorted(SUITE.glob("zarr/*.zip"))
# libnetcdf gives whatever was in its buffer for these, and ncfeed gives their fill value.
NEVER_WRITTEN = {"FValue.h5": ["chunks_fill_not_write"]}

pytestmark = [
    pytest.mark.skipif(not SERIES, reason="NCFEED_SUITE names no corpus"),
    pytest.mark.filterwarnings("ignore"),
]


def files_of(path):
    return sorted(path.iterdir()) if path.is_dir() else [path]


def groups_with_variables(group):
    own = [group.path] if group.variables or group.path == "/" else []
    return own + [path for child in group.groups.values() for path in groups_with_variables(child)]


def open_with_xarray(path, **keywords):
    files = files_of(path)
    with netCDF4.Dataset(files[0]) as first:
        unlimited = [name for name, found in first.dimensions.items() if found.isunlimited()]
    along = unlimited[0] if len(files) > 1 else None
    keywords |= {"engine": "netcdf4", "combine": "nested", "concat_dim": along}
    with xarray.open_mfdataset(files, **keywords) as dataset:
        return dataset.load(scheduler="synchronous")


def compare(path, **keywords):
    ours = partial(xarray.open_dataset, path, engine="ncfeed", **keywords)
    try:
        theirs = open_with_xarray(path, **keywords)
    except xarray.AlignmentError:
        with pytest.raises(ValueError, match=f"{path.name}.*(overlap|differs in the size of)"):
            ours()
        for file in files_of(path):
            compare(file, **keywords)
        return
    except ValueError as error:
        assert "unable to decode time" in str(error)
        with pytest.raises(ValueError, match="unable to decode time"):
            ours()
        compare(path, **keywords, decode_times=False)
        return
    if keywords["group"] != "/":
        theirs.attrs = {}
    compounds = [name for name, variable in theirs.items() if variable.dtype.kind == "V"]
    assert_same_dataset(ours(), theirs.drop_vars(compounds))


@pytest.mark.parametrize("path", SERIES, ids=lambda path: path.name)
def test_a_dataset_of_the_corpus_is_xarrays(path):
    with netCDF4.Dataset(files_of(path)[0]) as first:
        groups = groups_with_variables(first)
    for group in groups:
        compare(path, group=group, drop_variables=NEVER_WRITTEN.get(path.name))


@pytest.mark.parametrize("archive", STORES, ids=lambda path: path.name)
def test_a_dataset_of_a_store_is_xarrays(archive, tmp_path):
    with zipfile.ZipFile(archive) as zipped:
        zipped.extractall(tmp_path)
    roots = [*tmp_path.rglob(".zgroup"), *tmp_path.rglob("zarr.json")]
    store = min(roots, key=lambda path: len(path.parts)).parent
    try:
        theirs = xarray.open_mfdataset([store], engine="zarr").load()
    except KeyError as error:
        assert "dimension_names" in str(error)
        pytest.skip("xarray opens no store without names of dimensions")
    assert_same_dataset(xarray.open_dataset(store, engine="ncfeed"), theirs)


@pytest.mark.parametrize(
    ("pattern", "name"), [("GFWED_sample*", "FWI"), ("tas_Amon_ICON*", "tas"), ("*nemo-tos", "tos")]
)
def test_a_labelled_frame_has_xarrays_auxiliary_coordinates(pattern, name):
    (path,) = SUITE.glob(f"corpus/*/{pattern}")
    theirs = open_with_xarray(path)[name]
    with ncfeed.open(path).frames(name, device="host") as frames:
        ours = next(frames)[name].to_xarray()
    spatial = [name for name, found in theirs.coords.items() if "time" not in name]
    assert len(spatial) >= 2
    for coordinate in spatial:
        assert ours[coordinate].dims == theirs[coordinate].dims
        np.testing.assert_array_equal(ours[coordinate], theirs[coordinate])
