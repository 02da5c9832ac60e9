"""Quantised output, geometry, differences of times, and reductions."""

import time

import cftime
import netCDF4
import numpy as np
import pytest
import xarray
from support import expected, write

import ncfeed


def test_each_channel_has_its_own_output_and_codes_are_labelled_as_packed(storm, device):
    channels = [
        ncfeed.Channel("T", output=np.uint8, range=(200, 320)),
        ncfeed.Channel("T", "fine", output="u16", range=(200, 320)),
        ncfeed.Channel("T", "raw", output="raw"),
        "U",
    ]
    frame = next(iter(storm.frames(channels, output="f16", sentinel=-1024, device=device)))
    assert [field.dtype for field in frame.values()] == ["u1", "u2", "f4", "f2"]
    assert frame["U"].quantisation is None
    values = expected("storm", "T")[0].astype("f8")
    assert np.isnan(values).any()
    for name, last in [("T", 254), ("fine", 65534)]:
        codes = np.nan_to_num(1 + np.rint(np.clip((values - 200) * (last / 120), 0, last)))
        np.testing.assert_array_equal(frame[name].to_numpy(), codes)
        quantisation = frame[name].quantisation
        decoded = quantisation.values(codes)
        np.testing.assert_allclose(decoded, values.clip(200, 320), 0, quantisation.spacing * 0.501)
        sampled = codes / (last + 1) * quantisation.sampler_scale + quantisation.sampler_offset
        np.testing.assert_allclose(np.where(codes == 0, np.nan, sampled), decoded)
        np.testing.assert_allclose(xarray.decode_cf(frame.to_xarray())[name], decoded)
    assert frame["raw"].to_xarray().attrs["_FillValue"] == np.float32(1e15)
    assert frame["U"].to_xarray().attrs["_FillValue"] == -1024
    with pytest.raises(ValueError, match="needs a range"):
        storm.frames("T", output="u8", device=device)


def test_geometry_and_global_attributes_are_what_netcdf4_reads(tmp_path):
    path = write(tmp_path / "a.nc", range(3))
    with netCDF4.Dataset(path, "a") as file:
        file.setncatts({"title": "A", "n": 2, "box": [1.0, 2.0]})
        file.createDimension("nv", 4)
        stored = {}
        for name, dimensions in {"lat": "y x", "corners": "y x nv", "ps": "time y x"}.items():
            variable = file.createVariable(name, "f4", dimensions.split())
            variable[:] = stored[name] = np.random.default_rng(0).random(variable.shape, "f4")
        file.createVariable("crs", "i4").grid_mapping_name = "mercator"
        file.createVariable("s", "f4").formula_terms = "ps: ps"
        file["lat"].setncatts({"units": "degrees_north", "bounds": "corners"})
        file["v"].setncatts({"coordinates": "lat s", "grid_mapping": "crs"})
    series = ncfeed.open(path)
    assert series.global_attributes() == {"title": "A", "n": 2, "box": (1, 2)}
    channel = ncfeed.Channel("v", select={"x": slice(1, 8, 3)}, flip="y")
    played = next(iter(series.frames(channel, steps=[2], device="host")))["v"].geometry
    for geometry in [played, series.geometry(channel, 2)]:
        assert list(geometry.coordinates) == ["time", "lat", "s"] and geometry.longitude is None
        np.testing.assert_array_equal(geometry.latitude.values, stored["lat"][::-1, 1::3])
        bounds = geometry.latitude.bounds
        assert bounds.dimensions == ("y", "x", "nv")
        np.testing.assert_array_equal(bounds.values, stored["corners"][::-1, 1::3])
        pressure = geometry.variable("s").formula_terms["ps"]
        np.testing.assert_array_equal(pressure.values, stored["ps"][2, ::-1, 1::3])
        [(mapping, names)] = geometry.grid_mappings
        assert (mapping.attributes["grid_mapping_name"], names) == ("mercator", ())
    with pytest.raises(KeyError, match="absent"):
        played.variable("absent")
    with pytest.raises(ValueError, match="no step 3"):
        series.geometry("v", 3)


@pytest.mark.parametrize(
    "calendar", ["standard", "proleptic_gregorian", "julian", "noleap", "all_leap", "360_day"]
)
def test_times_differ_as_in_cftime(tmp_path, calendar):
    units = "days since 1500-01-01"
    path = write(tmp_path / "a.nc", [0, 59, 200_000], units=units, calendar=calendar)
    steps = ncfeed.open(path).steps()
    assert steps.seconds_between(steps.times[2], steps.times[1]) == (59 - 200_000) * 86_400
    first, last = (cftime.datetime(year, 3, 1, calendar=calendar) for year in [1400, 2100])
    assert steps.seconds_between("1400-03", last) == (last - first).total_seconds()


def test_a_reducer_gives_numpys_ranges_and_histograms(storm, device):
    reducer = ncfeed.Reducer()
    assert reducer.poll() == reducer.finish_histograms() == []
    # The fields come from two loaders.
    for step in range(2):
        field = next(iter(storm.frames("T", steps=[step], device=device)))["T"]
        reducer.start(field)
        reducer.start_histogram(field, (240, 304), 64)
    summaries = []
    deadline = time.monotonic() + 60
    while len(summaries) < 2 and time.monotonic() < deadline:
        summaries += reducer.poll()
    frames = expected("storm", "T")[:2]
    for summary, found, values in zip(summaries, reducer.finish_histograms(), frames, strict=True):
        assert (summary.min, summary.max) == (np.nanmin(values), np.nanmax(values))
        assert summary.missing == found.missing == np.isnan(values).sum()
        assert (found.below, found.above) == ((values < 240).sum(), (values > 304).sum())
        np.testing.assert_array_equal(found.counts, np.histogram(values, 64, found.range)[0])
    assert reducer.finish() == reducer.poll_histograms() == []
    for bins in [-1, 0, 4097]:
        with pytest.raises(ValueError, match="bins"):
            reducer.start_histogram(field, (0, 1), bins)
    with pytest.raises(TypeError, match="expected a field"):
        reducer.start(np.zeros(3))
