"""The xarray engine and `to_xarray`, against xarray's own reading of synthetic files."""

import os
import pickle

import netCDF4
import numpy as np
import pytest
import xarray
from numpy.testing import assert_array_equal
from support import DATA, assert_same_dataset, numbered, write, write_series

import ncfeed
from ncfeed._engine import arrays

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def open_ours(paths, **keywords):
    return xarray.open_dataset(paths, engine="ncfeed", **keywords)


def open_theirs(folder, **keywords):
    with xarray.open_mfdataset(sorted(folder.glob("*.nc*")), **keywords) as dataset:
        return dataset.load(scheduler="synchronous")


def add(file, name, dtype, dimensions, values, fill=None, /, **attributes):
    variable = file.createVariable(name, dtype, dimensions, fill_value=fill)
    variable.setncatts(attributes)
    variable.set_auto_maskandscale(False)
    variable[...] = values


def write_model_output(path, day, name="v"):
    """A curved grid with text, bounds and a moving coordinate. The time's units name the day."""
    with netCDF4.Dataset(path, "w") as file:
        file.setncatts({"title": " synthetic ", "serial": np.int64(2**60 + 1)})
        for dimension, size in {"time": None, "y": 4, "x": 8, "bounds": 2, "letters": 4}.items():
            file.createDimension(dimension, size)
        units = f"hours since 2000-01-{day + 1:02}"
        add(file, "time", "i4", "time", [0, 12], units=units, bounds="time_bounds")
        add(file, "time_bounds", "f8", ("time", "bounds"), [[0, 12], [12, 24]])
        add(file, "y", str, "y", np.array(["a", "", "é" * 200, "d"], object))
        add(file, "lat", "f4", ("y", "x"), numbered(0), units="degrees_north")
        add(file, "depth", "f4", ("time", "x"), day + numbered(0, (2, 8)))
        add(file, "height", "f8", (), 2)
        add(file, "mask", "i1", ("y", "x"), 1, flag_values=np.int8([0, 1]))
        add(file, "day", "i2", (), day)
        add(file, "label", "S1", ("time", "letters"), np.array([list(f"d{day}-0"), list("pm\0\0")]))
        values = [numbered(2 * day), numbered(2 * day + 1)]
        coordinates = "lat height depth"
        add(
            file,
            name,
            "f4",
            ("time", "y", "x"),
            values,
            3,
            coordinates=coordinates,
            valid_max=200.0,
        )
        add(file, f"{name}_last", "i8", ("x", "time"), 2**60 + day + np.arange(16).reshape(8, 2))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    for day in range(3):
        write_model_output(folder / f"{day}.nc", day)
    return folder


@pytest.mark.parametrize("folder", ["storm", "packed"])
def test_the_sample_data_are_as_xarray_reads_them(folder):
    assert_same_dataset(open_ours(DATA / folder), open_theirs(DATA / folder))


@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"drop_variables": ["mask", "lat"]},
        {"mask_and_scale": False},
        {"decode_coords": "all"},
        {"decode_coords": False},
        {"concat_characters": False, "data_vars": "different"},
        {"decode_times": xarray.coders.CFDatetimeCoder(use_cftime=True)},
        {"decode_times": xarray.coders.CFDatetimeCoder(time_unit="s")},
    ],
    ids=lambda keywords: ",".join(keywords),
)
def test_the_decoding_keywords_do_what_they_do_in_xarray(model, keywords):
    assert_same_dataset(open_ours(model, **keywords), open_theirs(model, **keywords))


def test_a_glob_a_list_and_an_index_open_as_the_folder_does(model, tmp_path):
    ncfeed.open(model, index=tmp_path / "model.ncfeed")
    wanted = open_ours(model).load()
    assert_same_dataset(open_ours(f"{model}/*.nc"), wanted)
    assert_same_dataset(open_ours(sorted(model.iterdir(), reverse=True)), wanted)
    assert_same_dataset(xarray.open_dataset(tmp_path / "model.ncfeed"), wanted)
    assert open_ours(model, data_vars="minimal")["day"].values == 0


def test_undecoded_values_are_refused_where_the_files_encode_them_differently(model):
    with pytest.raises(ValueError, match="differ in units of time"):
        open_ours(model, decode_times=False)
    with pytest.raises(ValueError, match="differ in add_offset, scale_factor of msl"):
        open_ours(DATA / "packed", mask_and_scale=False)
    one = model / "1.nc"
    with xarray.open_dataset(one, decode_cf=False) as theirs:
        assert_same_dataset(open_ours(one, decode_cf=False), theirs.load())


ENCODINGS = {
    "single": ("i2", -1, {"scale_factor": np.float32(0.1), "add_offset": np.float32(0.3)}),
    "double": ("i2", -1, {"scale_factor": 0.1, "add_offset": 0.3, "missing_value": np.int16(5)}),
    "mixed": ("i2", -1, {"scale_factor": np.float32(0.1), "add_offset": 0.3}),
    "offset": ("i2", -1, {"add_offset": np.float32(0.3)}),
    "wide": ("i4", -1, {"scale_factor": np.float32(0.1)}),
    "no_fill": ("i2", None, {"scale_factor": 0.1}),
    "masked": ("i4", 5, {}),
    "unsigned": ("i2", -1, {"_Unsigned": "true"}),
    "plain": ("i2", None, {}),
    "float": ("f4", 5, {"missing_value": 0.1}),
    "duration": ("i4", -1, {"units": "seconds", "dtype": "timedelta64[s]"}),
}


@pytest.mark.filterwarnings("ignore:variable .* has multiple fill values")
def test_each_file_is_decoded_by_its_own_attributes_to_xarrays_bits(tmp_path):
    stored = np.array([[-32767, -1, 5, 7, 1234, 32767]])
    kinds = [name for name in ENCODINGS if name != "duration"]
    for step in range(2):
        with netCDF4.Dataset(write(tmp_path / f"{step}.nc", [step], shape=(1, 6)), "a") as file:
            changing = {f"from_{a}": [a, b][step] for a, b in zip(kinds, kinds[1:], strict=False)}
            for name, kind in ({kind: kind for kind in ENCODINGS} | changing).items():
                dtype, fill, attributes = ENCODINGS[kind]
                add(file, name, dtype, ("time", "x"), stored, fill, **attributes)
    ours = open_ours(tmp_path)
    assert_same_dataset(ours, open_theirs(tmp_path))
    assert "scale_factor" in ours["single"].encoding
    assert "scale_factor" not in ours["from_single"].encoding


def test_times_become_cftime_if_those_of_any_file_must(tmp_path):
    for year in [2000, 2300]:
        write(tmp_path / f"{year}.nc", [0], units=f"days since {year}-01-01")
    assert [time.year for time in open_ours(tmp_path)["time"].values] == [2000, 2300]


@pytest.mark.parametrize("max_boxes", [1, arrays.MAX_BOXES])
def test_any_indexing_gives_what_it_gives_in_memory(model, monkeypatch, max_boxes):
    monkeypatch.setattr(arrays, "MAX_BOXES", max_boxes)
    lazy, loaded = open_ours(model, cache=False), open_ours(model).load()
    random = np.random.default_rng(0)

    def indexer(size):
        start, stop = sorted(random.integers(size, size=2))
        return [
            int(random.integers(-size, size)),
            random.choice([slice(start, stop), slice(start, None, 2), slice(stop, None, -1)]),
            random.integers(-size, size, random.integers(6)),
            xarray.DataArray(random.integers(size, size=3), dims="point"),
            slice(None),
        ][random.integers(5)]

    for _ in range(20):
        key = {name: indexer(size) for name, size in loaded.sizes.items()}
        xarray.testing.assert_identical(lazy.isel(key).load(), loaded.isel(key))


def test_only_the_indexed_files_are_read(tmp_path):
    dataset = open_ours(write_series(tmp_path, 3, 2))
    (tmp_path / "01.nc").unlink()
    assert_array_equal(dataset["v"][[0, 5]], [numbered(0), numbered(5)])
    with pytest.raises(FileNotFoundError, match="01.nc"):
        dataset["v"].load()


def test_preferred_chunks_are_the_stored_ones_and_end_with_each_file(tmp_path):
    dataset = open_ours(write_series(tmp_path, 2, 3, chunksizes=(2, 2, 8)), chunks={})
    assert dataset["v"].chunks == ((2, 1, 2, 1), (2, 2), (8,))


@pytest.mark.parametrize("scheduler", ["threads", "processes"])
def test_dask_computes_with_threads_and_with_processes(model, scheduler):
    computed = open_ours(model, chunks={}).compute(scheduler=scheduler, num_workers=2)
    assert_same_dataset(computed, open_ours(model).load())


def test_a_process_restores_a_series_once(model):
    saved = pickle.dumps(open_ours(model))
    first = pickle.loads(saved)
    misses = arrays.restore_series.cache_info().misses
    assert_same_dataset(pickle.loads(saved), first.load())
    assert arrays.restore_series.cache_info().misses == misses


def test_variables_in_files_of_their_own_are_merged(tmp_path):
    for name in ["ua", "va"]:
        for day in range(2):
            write_model_output(tmp_path / f"{name}_{day}.nc", day, name)
    with netCDF4.Dataset(tmp_path / "orog.nc", "w") as file:
        file.createDimension("x", 8)
        add(file, "orog", "f4", "x", np.arange(8))
    theirs = open_theirs(tmp_path)
    theirs.attrs = open_ours(tmp_path / "ua_0.nc").attrs
    assert_same_dataset(open_ours(tmp_path), theirs)

    with netCDF4.Dataset(tmp_path / "va_0.nc", "a") as first:
        with netCDF4.Dataset(tmp_path / "va_1.nc", "a") as second:
            first["lat"][0, 0] = second["lat"][0, 0] = 1
    with pytest.raises(ValueError, match="conflicting values for variable 'lat'"):
        open_ours(tmp_path)
    assert "ua" in open_ours(tmp_path, drop_variables=["va", "va_last"])


def test_files_without_a_step_dimension_are_one_step_each(tmp_path):
    for day in [1, 2]:
        with netCDF4.Dataset(tmp_path / f"rain_2000010{day}.nc", "w") as file:
            file.createDimension("x", 2)
            add(file, "x", "f4", "x", [0, 1])
            add(file, "rain", "f4", "x", [day, 0], coordinates="band")
            add(file, "band", "i4", (), 10 * day)
    dataset = open_ours(tmp_path)
    assert (dataset["rain"].dims, dataset["band"].values.tolist()) == (("step", "x"), [10, 20])
    dated = open_ours(tmp_path, time_from_name="rain_%Y%m%d.nc")
    assert dated["rain"].sel(time="2000-01-02").values.tolist() == [2, 0]


def test_a_scalar_time_becomes_the_coordinate_of_the_files(tmp_path):
    for day in [1, 2]:
        with netCDF4.Dataset(tmp_path / f"2001010{day}.nc", "w") as file:
            file.createDimension("x", 2)
            add(file, "rain", "f4", "x", [day, 0], coordinates="time")
            add(file, "time", "f8", (), 6, units=f"hours since 2000-01-0{day}", long_name="when")
    wanted = open_theirs(tmp_path, combine="nested", concat_dim="time")
    assert_same_dataset(open_ours(tmp_path), wanted)
    dated = open_ours(tmp_path, time_from_name="%Y%m%d.nc")
    assert dated["rain"].sel(time="2001-01-02").values.tolist() == [2, 0]


def test_rows_of_characters_may_be_longer_in_later_files(tmp_path):
    for number, names in enumerate([["a", "b"], ["ccc", "d"], ["ee", "ff"]]):
        path = write(tmp_path / f"{number}.nc", [2 * number, 2 * number + 1])
        rows = np.array(names, "S")
        with netCDF4.Dataset(path, "a") as file:
            file.createDimension("letter", rows.itemsize)
            add(file, "name", "S1", ("time", "letter"), rows.view("S1").reshape(2, -1))
    assert open_ours(tmp_path)["name"].values.tolist() == b"a b ccc d ee ff".split()


def test_text_is_aligned_with_the_numbers(tmp_path):
    names = np.array(list("abcd"), object)
    for number, order in enumerate([slice(None), slice(None, None, -1)]):
        with netCDF4.Dataset(write(tmp_path / f"{number}.nc", [number]), "a") as file:
            add(file, "y", "f4", "y", np.arange(4)[order])
            add(file, "row", str, "y", names[order])
            dimensions = ("time", "y")[order]
            add(file, "state", str, dimensions, np.expand_dims(names[order], number))
    dataset = open_ours(tmp_path, align=True, data_vars="different")
    assert dataset["row"].values.tolist() == list("abcd")
    assert dataset["state"].values.tolist() == [list("abcd")] * 2


def test_text_of_another_shape_is_refused(tmp_path):
    for number in range(2):
        with netCDF4.Dataset(write(tmp_path / f"{number}.nc", [number]), "a") as file:
            file.createDimension("site", 2 + 2 * number)
            add(file, "note", str, ("time", "site"), np.full((1, 2 + 2 * number), "a", object))
    with pytest.raises(ValueError, match="1.nc: note has another shape"):
        open_ours(tmp_path)


def test_it_takes_the_keywords_of_open(model, tmp_path):
    for number, steps in enumerate([[0, 1, 2], [1, 2, 3]]):
        with netCDF4.Dataset(write(tmp_path / f"{number}.nc", steps), "a") as file:
            add(file, "name", str, "time", np.array([f"step {step}" for step in steps], object))
            order = slice(None, None, -1 if number else 1)
            add(file, "y", "f4", "y", np.arange(4)[order])
            file["v"][:] = file["v"][:, order]
    with pytest.raises(ValueError, match="drop_repeats"):
        open_ours(tmp_path)
    dataset = open_ours(tmp_path, drop_repeats=True, align=True)
    assert_array_equal(dataset["v"], [numbered(step) for step in range(4)])
    assert dataset["name"].values.tolist() == [f"step {step}" for step in range(4)]

    assert_array_equal(open_ours(model, valid_range=True)["v"], ncfeed.open(model).read("v"))
    with pytest.raises(TypeError, match="colour"):
        open_ours(model, colour="red")


def test_a_group_is_opened_by_name_and_a_compound_is_left_out(tmp_path, caplog):
    path = write(tmp_path / "a.nc", [0])
    with netCDF4.Dataset(path, "a") as file:
        pair = file.createCompoundType(np.dtype("f4,i4"), "pair")
        file.createVariable("pairs", pair, "x")
        add(file.createGroup("inner"), "square", "i2", ("y", "y"), np.arange(16).reshape(4, 4))
    assert list(open_ours(path)) == ["v"] and "pairs cannot be read" in caplog.text
    with pytest.warns(UserWarning, match="Duplicate dimension"):
        square = open_ours(path, group="/inner")["square"]
        assert_array_equal(square, np.arange(16).reshape(4, 4))
    with pytest.raises(OSError, match="no group outer"):
        open_ours(path, group="outer")


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize("version", [2, 3])
def test_a_zarr_store_is_as_xarray_reads_it(tmp_path, version):
    open_ours(DATA / "packed").isel(time=slice(3)).to_zarr(tmp_path, zarr_format=version)
    assert_same_dataset(open_ours(os.fspath(tmp_path)), xarray.open_zarr(tmp_path).load())


def test_a_labelled_copy_keeps_auxiliary_coordinates(model):
    series, theirs = ncfeed.open(model, valid_range=False), open_theirs(model)["v"]
    frame = next(series.frames("v", steps=[3], flip="y", device="host"))["v"].to_xarray()
    wanted = theirs.isel(time=3, y=slice(None, None, -1))
    xarray.testing.assert_equal(frame.drop_vars("step"), wanted)
    assert frame["lat"].attrs == {"units": "degrees_north"}

    slot = ncfeed.GpuBuffer(series, "v", device="host").load_steps(slice(1, 3), 0).handle()
    xarray.testing.assert_equal(slot["v"].to_xarray().drop_vars("step"), theirs[1:3])


def test_a_labelled_copy_needs_no_coordinate_that_is_a_channel_or_is_gone(tmp_path, caplog):
    write_model_output(tmp_path / "a.nc", 0)
    frame = next(ncfeed.open(tmp_path).frames(["v", "lat"], device="host"))
    assert list(frame.to_xarray()) == ["v", "lat"]
    (tmp_path / "a.nc").unlink()
    assert "lat" not in frame["v"].to_xarray().coords and "lacks the coordinate lat" in caplog.text


def test_a_coalesced_dimension_is_dropped(tmp_path):
    write(tmp_path / "a.nc", [0], fill_value=-1)
    with netCDF4.Dataset(tmp_path / "b.nc", "w") as file:
        for dimension, size in {"time": 2, "expver": 2, "y": 4, "x": 8}.items():
            file.createDimension(dimension, size)
        add(file, "time", "f8", "time", [1, 2], units="hours since 2000-01-01")
        add(file, "expver", "i4", "expver", [1, 5])
        add(file, "v", "f4", ("time", "expver", "y", "x"), -1, -1)
        file["v"][0, 0], file["v"][1, 1] = numbered(1), numbered(2)
    dataset = open_ours(tmp_path, coalesce="expver")
    assert "expver" not in dataset.sizes
    assert_array_equal(dataset["v"], [numbered(step) for step in range(3)])
