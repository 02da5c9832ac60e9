"""Forcings, against astral's position of the sun and against their definitions."""

import datetime

import astral
import astral.sun
import numpy as np
import pytest
from archives import write

import ncfeed
from ncfeed import Forcing, Stack

GRID = {"lat": np.linspace(-85, 85, 9), "lon": np.arange(-180, 180, 45.0)}


def zenith_by_astral(time, latitudes, longitudes):
    when = time.astype(datetime.datetime).replace(tzinfo=datetime.UTC)

    def zenith(latitude, longitude):
        return astral.sun.zenith(astral.Observer(latitude, longitude), when, with_refraction=False)

    return np.vectorize(zenith)(latitudes, longitudes)


def series_at(path, hours, **time_attributes):
    values = np.zeros((len(hours), 9, 8))
    attributes = {"time": time_attributes}
    return ncfeed.open(
        write(path, {"time": hours, **GRID}, {"v": ("time lat lon", values)}, attributes)
    )


def forcings_of(series, names, **options):
    stacks = {"v": Stack("v"), "f": Stack(map(Forcing, names), output="f64")}
    return next(series.batches(stacks, 1000, **options))["f"]


def test_the_zenith_angle_is_astrals(tmp_path, device):
    hours = np.sort(np.random.default_rng(0).integers(-50 * 8766, 50 * 8766, 40))
    batch = forcings_of(series_at(tmp_path / "a.nc", hours), ["cos_zenith"], device=device)
    angles = np.degrees(np.arccos(batch.to_numpy()[:, 0, 0]))
    for time, ours in zip(batch.times[:, 0], angles, strict=True):
        theirs = zenith_by_astral(time, GRID["lat"][:, None], GRID["lon"])
        np.testing.assert_allclose(ours, theirs, atol=0.02)


@pytest.mark.parametrize("calendar, days", [("standard", 366), ("noleap", 365), ("360_day", 360)])
def test_sines_and_cosines_follow_the_calendar_and_the_crop(tmp_path, device, calendar, days):
    hours = np.arange(0, 8000, 331)
    series = series_at(tmp_path / "a.nc", hours, calendar=calendar)
    quantities = ["time_of_day", "time_of_year", "latitude", "longitude"]
    names = [f"{function}_{quantity}" for quantity in quantities for function in ["sin", "cos"]]
    batch = forcings_of(series, names, device=device, crop={"lat": 4, "lon": 5})
    values = batch.to_numpy()[:, 0]
    for sample, hour in enumerate(hours):
        rows = batch.origins["lat"][sample] + np.arange(4)
        columns = (batch.origins["lon"][sample] + np.arange(5)) % 8
        latitude, longitude = GRID["lat"][rows, None], GRID["lon"][columns]
        degrees = [15 * hour + longitude, 15 * hour / days, latitude, longitude]
        angles = [np.broadcast_to(np.radians(angle), (4, 5)) for angle in degrees]
        expected = [function(angle) for angle in angles for function in [np.sin, np.cos]]
        np.testing.assert_allclose(values[sample], expected, atol=1e-12)


def test_the_seasons_of_an_idealised_calendar_do_not_drift(tmp_path):
    noons_at_the_solstice = [24 * (360 * year + 170) + 12 for year in [0, 35, 900]]
    series = series_at(tmp_path / "a.nc", noons_at_the_solstice, calendar="360_day")
    at_greenwich = forcings_of(series, ["cos_zenith"]).to_numpy()[:, 0, 0, :, 4]
    expected = np.cos(np.radians(GRID["lat"] - 23.44))
    np.testing.assert_allclose(at_greenwich, np.tile(expected, (3, 1)), atol=1e-3)


def test_a_curvilinear_grid_takes_its_two_dimensional_coordinates(tmp_path, device):
    y, x = np.mgrid[:5, :6]
    latitudes, longitudes = 30.0 + y + x / 4, -100.0 + 2 * x - y / 2
    variables = {
        "XLAT": ("time y x", np.stack([latitudes] * 2)),
        "XLONG": ("x y", longitudes.T),
        "v": ("time y x", np.zeros((2, 5, 6))),
    }
    attributes = {"XLAT": {"units": "degree_north"}, "XLONG": {"units": "degree_east"}}
    coordinates = {"time": [15, 18], "y": range(5), "x": range(6)}
    series = ncfeed.open(write(tmp_path / "a.nc", coordinates, variables, attributes))
    channels = ["v", Forcing("cos_zenith")]
    batch = next(
        series.batches(channels, window=2, device=device, flip="y", select={"x": slice(1, 4)})
    )
    assert batch.channels == {"v": slice(0, 1), "cos_zenith": slice(1, 2)}
    for time, ours in zip(batch.times[0], batch.to_numpy()[0, :, 1], strict=True):
        theirs = zenith_by_astral(time, latitudes[::-1, 1:4], longitudes[::-1, 1:4])
        np.testing.assert_allclose(np.degrees(np.arccos(ours)), theirs, atol=0.02)


def test_a_forcing_without_its_coordinate_or_its_name_is_refused(tmp_path):
    coordinates = {"time": [0], "y": range(2), "x": range(2)}
    variables = {"v": ("time y x", np.zeros((1, 2, 2)))}
    series = ncfeed.open(write(tmp_path / "a.nc", coordinates, variables))
    assert forcings_of(series, ["cos_time_of_year"]).to_numpy().ravel().tolist() == [1] * 4
    with pytest.raises(ValueError, match=r"stack f: the grid \(y, x\) of v has no latitude"):
        forcings_of(series, ["cos_zenith"])
    with pytest.raises(ValueError, match="stack f: unknown forcing"):
        forcings_of(series, ["zenith"])
