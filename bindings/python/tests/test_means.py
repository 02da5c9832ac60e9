"""Means and the command's NetCDF files, against xarray and CDO.

CDO names the `cdo` program, and `make test-python` sets it. NCFEED_SUITE names a folder with
real files in `corpus/`.
"""

import os
from pathlib import Path

import numpy as np
import pytest
import xarray
from support import COMMAND, DATA, run

import ncfeed

CORPUS = Path(os.environ.get("NCFEED_SUITE", "no suite")) / "corpus"
CDO_OPERATORS = {
    "all": "timmean",
    "year": "yearmean",
    "season": "yseasmean",
    "month": "ymonmean",
    "hour": "dhourmean",
}
# A pattern of files, a variable, a grouping, and whether CDO's areas are the true ones.
# They have four calendars, time bounds, packing, Gaussian latitudes, a curved grid and a mesh.
# CDO takes parallels for great circles, which shows on a coarse grid. It cannot date NEMO's steps.
REAL_SERIES = [
    ("*/MERRA_tavg1_2d.2015.Europe.T2M.nc4", "T2M", "month", True),
    ("*/ERA5land_Rwanda_20160101.nc", "t2m", "hour", True),
    ("*/o3_Amon_GFDL-ESM4_*", "o3", "season", False),
    ("*/*/tas_Amon_HadGEM2-ES_rcp85_r1i1p1_205512-208011.nc", "tas", "month", True),
    ("*/series-cmip6-ecearth3-pr-day/*", "pr", "month", False),
    ("*/tas_day_CESM2-WACCM_*", "tas", "year", True),
    ("*/series-nemo-tos/*", "tos", "all", True),
    ("*/tas_Amon_ICON-ESM-LR_*", "tas", "all", True),
]


def program(variable):
    return os.environ.get(variable) or pytest.skip(f"{variable} names no program")


def cdo(folder, paths, name, *operators):
    out = folder / "cdo.nc"
    inputs = [f"-selname,{name}", "-cat", "[", *paths, "]"]
    run([program("CDO"), "-s", "-O", "-L", "-b", "F64", "-f", "nc4", *operators, *inputs, out])
    return xarray.load_dataset(out, decode_times=False)[name].values


def with_cdos_areas(folder, paths):
    """The series, and in it CDO's areas as the variable `cell_area`."""
    run([program("CDO"), "-s", "-O", "-b", "F64", "gridarea", paths[0], folder / "areas.nc"])
    return ncfeed.open([*paths, folder / "areas.nc"])


def assert_agree(ours, theirs, tolerance=1e-6):
    ours, theirs = np.squeeze(ours), np.squeeze(theirs)
    np.testing.assert_allclose(ours, theirs, tolerance, tolerance * np.nanmean(abs(theirs)))


def grouped(array, by):
    mean = array.mean("time") if by == "all" else array.groupby(f"time.{by}").mean()
    return mean.sel(season=["DJF", "MAM", "JJA", "SON"]) if by == "season" else mean


def write_years(folder, calendar="standard"):
    """Synthetic values every 30 hours for three years, some of them missing."""
    times = xarray.date_range("1999-11-03", periods=800, freq="30h", calendar=calendar)
    latitudes, longitudes = np.arange(-87.5, 90, 25), np.arange(0.0, 360, 60)
    values = np.random.default_rng(1).normal(280, 5, (800, 2, 8, 6)).astype("f4")
    values += 30 * np.cos(np.radians(latitudes), dtype="f4")[:, None]
    values[values > 315] = values[:, 0, 0, 0] = np.nan
    coordinates = {
        "time": times,
        "lev": ("lev", [850.0, 500.0], {"units": "hPa"}),
        "lat": ("lat", latitudes, {"units": "degrees_north"}),
        "lon": ("lon", longitudes, {"units": "degrees_east"}),
    }
    dataset = xarray.Dataset({"T": (list(coordinates), values, {"units": "K"})}, coordinates)
    for number, start in enumerate([0, 400]):
        part = dataset.isel(time=slice(start, start + 400))
        part.to_netcdf(folder / f"{number}.nc", unlimited_dims="time")
    return dataset["T"].astype("f8")


@pytest.fixture(scope="module")
def years(tmp_path_factory):
    folder = tmp_path_factory.mktemp("years")
    return folder, write_years(folder)


@pytest.mark.parametrize("calendar", ["standard", "noleap", "all_leap", "360_day", "julian"])
def test_groups_are_xarrays_in_every_calendar(tmp_path, device, calendar):
    theirs = write_years(tmp_path, calendar)
    series = ncfeed.open(tmp_path)
    for by in ["all", "year", "season", "month", "dayofyear", "hour"]:
        ours = series.mean("T", by=by, device=device)["T"]
        xarray.testing.assert_allclose(ours, grouped(theirs, by), rtol=1e-12)
    assert ours.attrs["units"] == "K" and "unweighted" in ours.attrs["cell_methods"]


def test_area_means_are_xarrays(years, device):
    folder, theirs = years
    options = {"by": "step", "weights": "area", "between": {"lat": (-40, 90)}, "device": device}
    ours = ncfeed.open(folder).mean("T", **options)["T"].drop_vars("step")
    theirs = theirs.sel(lat=slice(-40, 90))
    theirs = theirs.weighted(np.cos(np.radians(theirs["lat"]))).mean(["lat", "lon"])
    xarray.testing.assert_allclose(ours, theirs, rtol=1e-12)


def test_means_are_cdos(years, tmp_path):
    folder, _ = years
    series = ncfeed.open(folder)
    for by, operator in CDO_OPERATORS.items():
        assert_agree(series.mean("T", by=by)["T"], cdo(tmp_path, series.paths, "T", operator))
    ours = with_cdos_areas(tmp_path, series.paths).mean("T", by="year", weights="cell_area")["T"]
    assert_agree(ours, cdo(tmp_path, series.paths, "T", "yearmean", "-fldmean"))


@pytest.mark.parametrize("by", ["all", "season", "step"])
def test_shards_merge_into_the_whole(years, by):
    series = ncfeed.open(years[0])
    options = {"by": by, "weights": "area" if by == "step" else None}
    # Of three steps, one shard gets none.
    for steps in [slice(None), [0, 90, 180]]:
        shards = [series.mean("T", shard=(rank, 4), steps=steps, **options) for rank in range(4)]
        whole, merged = series.mean("T", steps=steps, **options), ncfeed.merge_means(shards[::-1])
        xarray.testing.assert_allclose(merged, whole, rtol=1e-12)
        assert (merged["T"].attrs, merged.attrs) == (whole["T"].attrs, {})
    with pytest.raises(ValueError, match="shard"):
        ncfeed.merge_means([whole])


def test_forecasts_keep_their_lead_times_and_lose_their_valid_times(tmp_path):
    leads = np.array([0, 6], "m8[h]").astype("m8[ns]")
    for day in range(2):
        start = np.datetime64("2000-01-01", "ns") + np.timedelta64(day, "D")
        coordinates = {"time": start, "step": leads, "valid_time": ("step", start + leads)}
        values = {"v": (["step", "lat"], np.full((2, 1), float(day)))}
        xarray.Dataset(values, coordinates | {"lat": [0.0]}).to_netcdf(tmp_path / f"{day}.nc")
    series = ncfeed.open(tmp_path)
    assert set(series.mean("v").coords) == {"step", "lat"}
    shards = [series.mean("v", by="step", weights="area", shard=(rank, 2)) for rank in (1, 0)]
    merged = ncfeed.merge_means(shards)
    assert (merged["v"].values.tolist(), merged["step"].dims) == ([[0, 0], [1, 1]], ("step",))


def test_stations_nearest_points_and_labels_are_selected(storm, tmp_path):
    stations = {"Miami": (25.8, -80.2), "Nassau": (25.1, -77.3)}
    ours = storm.mean("T", stations=stations, nearest={"lev": 480})["T"].sel(station="Nassau")
    point = storm.read("T", at={"lev": 500, "lat": 25, "lon": -77.5})
    assert (ours["lat"], ours["lon"], ours.item()) == (25, -77.5, point.mean(dtype="f8"))
    assert storm.read("T", stations=[(25.1, -77.3)], at={"lev": 500}).tobytes() == point.tobytes()
    assert storm.dimensions(ncfeed.Channel("T", stations=stations))[-1].stations[0].latitude == 26

    basins = xarray.Dataset({"v": ("basin", [1.0, 2.0])}, {"basin": ["Atlantic", "Pacific"]})
    basins.to_netcdf(tmp_path / "a.nc")
    assert ncfeed.open(tmp_path, step_dim=None).read("v", at={"basin": "Pacific"}) == [2]


def test_xarray_and_cdo_open_the_commands_files(years, tmp_path):
    command, out = COMMAND, tmp_path / "out.nc"
    run([command, "export", DATA / "storm", "--var", "T,U", "--between", "lat=15:25", "-o", out])
    with xarray.open_mfdataset(sorted((DATA / "storm").iterdir())) as source:
        theirs = source[["T", "U"]].sel(lat=slice(15, 25)).load()
    xarray.testing.assert_equal(xarray.load_dataset(out), theirs)
    np.testing.assert_array_equal(cdo(tmp_path, [out], "U", "copy"), theirs["U"])

    folder, values = years
    run([command, "mean", folder, "--by", "month", "--out", out])
    ours = xarray.load_dataset(out)["T"].swap_dims(time="month").drop_vars("time")
    xarray.testing.assert_allclose(ours, grouped(values, "month"), rtol=1e-12)
    # CDO takes the file for a climatology, and so finds anomalies with it.
    run([program("CDO"), "-s", "-L", "ymonsub", folder / "0.nc", out, tmp_path / "anomalies.nc"])
    anomalies = (values.groupby("time.month") - ours).isel(time=slice(400))
    np.testing.assert_allclose(
        xarray.load_dataset(tmp_path / "anomalies.nc")["T"], anomalies, 0, 1e-4
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("pattern", "name", "by", "has_true_areas"), REAL_SERIES)
def test_real_files_agree_with_cdo(tmp_path, pattern, name, by, has_true_areas):
    paths = sorted(CORPUS.glob(pattern)) or pytest.skip("NCFEED_SUITE names no corpus")
    series = ncfeed.open(paths)
    ours = series.mean(name, by=by, time_bounds=False)[name]
    assert_agree(ours, cdo(tmp_path, paths, name, CDO_OPERATORS[by]))
    if has_true_areas:
        ours = series.mean(name, by="step", weights="area")
    else:
        ours = with_cdos_areas(tmp_path, paths).mean(name, by="step", weights="cell_area")
    assert_agree(ours[name], cdo(tmp_path, paths, name, "fldmean"))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("pattern", "name"), [series[:2] for series in REAL_SERIES if not series[3]]
)
def test_coarse_real_grids_agree_with_xarray(pattern, name):
    paths = sorted(CORPUS.glob(pattern)) or pytest.skip("NCFEED_SUITE names no corpus")
    theirs = xarray.load_dataset(paths[0])
    heights = abs(np.sin(np.radians(theirs["lat_bnds"])).diff("bnds"))
    areas = (heights * theirs["lon_bnds"].diff("bnds")).squeeze("bnds", drop=True)
    ours = ncfeed.open(paths[0]).mean(name, by="step", weights="area")[name]
    assert_agree(ours, theirs[name].astype("f8").weighted(areas).mean(["lat", "lon"]), 1e-12)


def test_time_bounds_weight_months_as_cdos_yearmonmean_does(tmp_path):
    paths = sorted(CORPUS.glob("*/o3_Amon_GFDL-ESM4_*")) or pytest.skip("there is no corpus")
    ours = ncfeed.open(paths).mean("o3", by="year")["o3"]
    assert_agree(ours, cdo(tmp_path, paths, "o3", "yearmonmean"))


@pytest.mark.parametrize(
    "option", [{"crop": {"lon": 4}}, {"normalise": (1, 2)}, {"output": "f16"}, {"sentinel": 0}]
)
def test_an_option_that_a_mean_would_ignore_is_refused(storm, option):
    with pytest.raises(TypeError, match=f"takes no '{next(iter(option))}'"):
        storm.mean("T", **option)
