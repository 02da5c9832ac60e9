"""Zarr stores as xarray and anemoi write them, held against the synthetic values that went in."""

import pickle

import numpy as np
import pytest
import xarray
import zarr
from support import write

import ncfeed
from ncfeed import Stack

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
both_versions = pytest.mark.parametrize("version", [2, 3])
RANDOM = np.random.default_rng(0)
START = np.datetime64("2000-01-01", "ns")
HOUR = np.timedelta64(1, "h")


def field(*shape):
    return RANDOM.normal(280, 10, shape).astype("f4")


def dataset(hours, **variables):
    return xarray.Dataset(
        {name: (("time", "y", "x"), values) for name, values in variables.items()},
        {"time": START + np.array(hours) * HOUR},
    )


def played(series, name, device="host", **options):
    with series.frames(name, device=device, **options) as frames:
        return np.stack([frame[name].to_numpy() for frame in frames])


@both_versions
@pytest.mark.parametrize("is_consolidated", [False, True])
def test_values_are_masked_and_unpacked_as_xarray_does(tmp_path, device, version, is_consolidated):
    values = field(5, 4, 8)
    values[1, 2], values[3] = np.nan, np.nan
    values[0, 0, 0] = 0
    encodings = {
        "plain": {},
        "filled": {"_FillValue": -999.0},
        "packed": {"dtype": "i2", "scale_factor": 0.5, "add_offset": 100.0, "_FillValue": -32767},
        "half": {"dtype": "f2"},
    }
    for encoding in encodings.values():
        encoding["chunks"] = (2, 3, 8)
    dataset(range(5), **dict.fromkeys(encodings, values)).to_zarr(
        tmp_path / "a.zarr", zarr_format=version, consolidated=is_consolidated, encoding=encodings
    )
    series = ncfeed.open(tmp_path / "a.zarr")
    expected = xarray.open_zarr(tmp_path / "a.zarr", consolidated=is_consolidated, chunks=None)
    for name in encodings:
        np.testing.assert_array_equal(played(series, name, device), expected[name].astype("f4"))
    np.testing.assert_array_equal(series.steps("plain").times, expected.time)


@both_versions
def test_a_zero_is_a_value_and_booleans_are_numbers(tmp_path, version):
    counts = np.arange(24, dtype="i4").reshape(2, 3, 4) % 3
    dataset([0, 1], counts=counts, land=counts == 1).to_zarr(tmp_path, zarr_format=version)
    series = ncfeed.open(tmp_path)
    np.testing.assert_array_equal(played(series, "counts"), counts)
    np.testing.assert_array_equal(played(series, "land"), counts == 1)


@both_versions
@pytest.mark.parametrize("unit", ["ns", "s", "h", "D", "M"])
def test_datetime64_times_are_times(tmp_path, version, unit):
    times = np.array(["1969-12-30", "2020-02-29", "2021-01-01"], f"datetime64[{unit}]")
    group = zarr.open_group(tmp_path, zarr_format=version)
    for name, values, names in [("time", times, ["time"]), ("v", field(3, 2), ["time", "x"])]:
        naming = {"attributes": {"_ARRAY_DIMENSIONS": names}}
        group.create_array(
            name, data=values, **(naming if version == 2 else {"dimension_names": names})
        )
    np.testing.assert_array_equal(ncfeed.open(tmp_path).steps("v").times, times)


def test_stores_of_both_versions_are_one_series_and_survive_a_pickle(tmp_path, device):
    values = field(6, 4, 8)
    dataset([3, 4, 5], v=values[3:]).to_zarr(tmp_path / "a.zarr", zarr_format=2)
    dataset([0, 1, 2], v=values[:3]).to_zarr(tmp_path / "b.zarr", zarr_format=3)
    series = pickle.loads(pickle.dumps(ncfeed.open(tmp_path / "*.zarr")))
    np.testing.assert_array_equal(played(series, "v", device), values)


def test_a_store_joins_netcdf_files(tmp_path, device):
    values = field(4, 4, 8)
    dataset([1, 2, 3, 4], w=values).to_zarr(tmp_path / "a.zarr")
    paths = {"nc": write(tmp_path / "a.nc", range(4)), "zarr": tmp_path / "a.zarr"}
    joined = ncfeed.join({name: ncfeed.open(path) for name, path in paths.items()}, align="common")
    batch = next(joined.batches(["nc/v", "zarr/w"], 3, device=device)).to_numpy()
    np.testing.assert_array_equal(batch[:, 0, 0, 0, 0], [100, 200, 300])
    np.testing.assert_array_equal(batch[:, 0, 1], values[:3])


@both_versions
def test_a_forecast_store_has_lead_time_as_an_axis_of_samples(tmp_path, device, version):
    values = field(3, 4, 6, 5)
    dimensions = ("time", "prediction_timedelta", "longitude", "latitude")
    coordinates = {
        "time": START + np.arange(3) * 12 * HOUR,
        "prediction_timedelta": (np.arange(4) * 6 * HOUR).astype("m8[ns]"),
        "longitude": np.arange(6) * 60.0,
        "latitude": np.linspace(-90, 90, 5),
    }
    xarray.Dataset({"z": (dimensions, values)}, coordinates).to_zarr(
        tmp_path, zarr_format=version, encoding={"z": {"chunks": (1, 1, 6, 5)}}
    )
    series = ncfeed.open(tmp_path)
    stacks = {"x": Stack(["z", ncfeed.Forcing("sin_time_of_day")], axes="prediction_timedelta")}
    whole = next(series.batches(stacks, 3, device=device))["x"].to_numpy()[:, :, 0]
    np.testing.assert_array_equal(whole[:, :, 0], values)
    np.testing.assert_allclose(whole[0, :, 1, 0, 0], [0, 1, 0, -1], atol=1e-6)

    drawn = next(series.batches("z", 12, draw="prediction_timedelta", device=device))
    expected = values[drawn.steps[:, 0], drawn.origins["prediction_timedelta"]]
    np.testing.assert_array_equal(drawn.to_numpy()[:, 0, 0], expected)


@pytest.fixture
def anemoi(tmp_path):
    """Its path and its values. The third date is missing."""
    values = field(5, 3, 1, 700)
    values[2] = np.nan
    group = zarr.open_group(tmp_path, zarr_format=2, attributes={"variables": ["2t", "10u", "z"]})
    group.create_array("data", data=values, chunks=(1, 3, 1, 700), fill_value=np.nan)
    group.create_array("dates", data=(START + np.arange(5) * 6 * HOUR).astype("M8[s]"))
    group.create_array("latitudes", data=np.linspace(90, -90, 700))
    group.create_array("longitudes", data=np.zeros(700))
    group.create_array("mean", data=np.zeros(3))
    return tmp_path, values


def test_anemoi_has_dates_and_variables_by_name(anemoi, device):
    path, values = anemoi
    series = ncfeed.open(path)
    np.testing.assert_array_equal(series.steps("z").times, START + np.arange(5) * 6 * HOUR)
    np.testing.assert_array_equal(played(series, "10u", device), values[:, 1])
    np.testing.assert_array_equal(played(series, "data", device), values)


def test_anemoi_samples_leave_out_a_missing_date_and_share_chunks(anemoi, device):
    path, values = anemoi
    stacks = {"x": Stack(["z", "2t"], ["0h", "6h"])}
    with ncfeed.open(path).batches(stacks, 8, skip_absent=True, device=device) as batches:
        batch = next(batches)["x"]
        assert batch.steps.tolist() == [[0, 1], [3, 4]]
        np.testing.assert_array_equal(batch.to_numpy(), values[batch.steps][:, :, [2, 0]])

    with ncfeed.open(path).frames(["z", "2t"], steps=slice(2), device=device) as frames:
        assert sum(1 for _ in frames) == 2
        assert frames.metrics().chunks_decoded == 2


def test_anemoi_datasets_in_other_orders_join_only_by_name(tmp_path):
    for day, names in enumerate([["2t", "z"], ["z", "2t"]]):
        path = tmp_path / f"{day}.zarr"
        group = zarr.open_group(path, zarr_format=2, attributes={"variables": names})
        group.create_array("data", data=np.array([1, 2], "f4").reshape(1, 2, 1, 1))
        group.create_array("dates", data=np.array([day + 1], "M8[D]"))
    series = ncfeed.open(tmp_path)
    assert played(series, "z").ravel().tolist() == [2, 1]
    with pytest.raises(ValueError, match="in another order"):
        played(series, "data")


def test_an_absent_chunk_of_times_is_warned_of(tmp_path, caplog):
    encoding = {"time": {"chunks": (2,)}}
    dataset(range(6), v=field(6, 1, 1)).to_zarr(tmp_path, zarr_format=3, encoding=encoding)
    (tmp_path / "time/c/2").unlink()
    played(ncfeed.open(tmp_path), "v")
    assert "out of order" in caplog.text
