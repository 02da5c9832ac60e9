"""Stacks on other grids and steps, members, lead times, periods, and the default shuffle."""

import datetime
import pickle

import numpy as np
import pytest
from archives import HOURS, cell_centres, hours_of, random_field, write
from support import COMMAND, expected, run

import ncfeed
from ncfeed import Forcing, Stack
from ncfeed.torch import Loader

GRID = {"lat": cell_centres(-90, 90, 3), "lon": cell_centres(0, 360, 4)}
RANDOM = np.random.default_rng(0)
LEAD_ATTRIBUTES = {"step": {"units": "hours", "standard_name": "forecast_period"}}


def grid_of_coordinates(path, lat, lon):
    """Its variables hold each point's own latitude and longitude."""
    y, x = np.broadcast_arrays(np.array(lat)[:, None], np.array(lon) % 360, np.zeros((2, 1, 1)))[:2]
    variables = {"y": ("time lat lon", y), "x": ("time lat lon", x)}
    return ncfeed.open(write(path, {"time": [0, 1], "lat": lat, "lon": lon}, variables))


@pytest.mark.parametrize(
    "other_lat, other_lon, shape",
    [
        (cell_centres(-60, 60, 36), cell_centres(-180, 180, 108), (12, 18)),
        (cell_centres(50, -10, 24), cell_centres(-40, 60, 40), (16, 24)),
        (cell_centres(-60, 60, 6), cell_centres(0, 360, 18), (2, 3)),
    ],
    ids=["other longitudes", "regional and flipped", "coarser"],
)
def test_another_grid_is_cropped_to_the_same_area(tmp_path, other_lat, other_lon, shape):
    first = grid_of_coordinates(
        tmp_path / "a.nc", cell_centres(-60, 60, 12), cell_centres(0, 360, 36)
    )
    other = grid_of_coordinates(tmp_path / "b.nc", other_lat, other_lon)
    stacks = {name: Stack([f"{name}/y", f"{name}/x"]) for name in "ab"}
    joined = ncfeed.join({"a": first, "b": other})
    sample = next(joined.batches(stacks, 200, crop={"lat": 4, "lon": 6}, crops_per_frame=100))
    a, b = (sample[name].to_numpy()[:, 0].astype("f8") for name in "ab")
    assert b.shape[2:] == shape and len(set(sample["a"].origins["lon"])) >= 5

    def middle(crops):
        directions = np.exp(1j * np.radians(crops[:, 1])).mean((1, 2))
        return crops[:, 0].mean((1, 2)), directions / abs(directions)

    for ours, theirs in zip(middle(a), middle(b), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_a_crop_that_another_grid_cannot_cover_is_refused(tmp_path):
    first = grid_of_coordinates(tmp_path / "a.nc", cell_centres(0, 12, 12), cell_centres(0, 12, 12))
    other = grid_of_coordinates(tmp_path / "b.nc", cell_centres(0, 12, 4), cell_centres(20, 32, 4))
    joined = ncfeed.join({"a": first, "b": other})
    stacks = {"a": Stack("a/y"), "b": Stack("b/y")}
    with pytest.raises(ValueError, match="stack b: .* no whole number of the cells of lat"):
        joined.batches(stacks, crop={"lat": 4})
    with pytest.raises(ValueError, match="stack b: no place .* within its own lon"):
        joined.batches(stacks, crop={"lon": 3})


def test_a_daily_value_is_held_but_not_through_a_gap(tmp_path):
    def series(name, hours):
        values = np.broadcast_to(np.reshape(hours, (-1, 1, 1)), (len(hours), 3, 4))
        variables = {name: ("time lat lon", values)}
        return ncfeed.open(write(tmp_path / f"{name}.nc", {"time": hours, **GRID}, variables))

    parts = {"a": series("t", range(0, 168, 6)), "b": series("sst", [24, 48, 72, 120])}
    joined = ncfeed.join(parts, "separate")
    held = Stack(["sst", Forcing("cos_time_of_day")], hold=True)
    sample = next(joined.batches({"sst": held, "t": Stack("t")}, 99))
    hours = hours_of(sample["t"].times[:, 0])
    assert hours.tolist() == [*range(24, 96, 6), *range(120, 144, 6)]
    values = sample["sst"].to_numpy()[:, 0, :, 0, 0]
    np.testing.assert_array_equal(values[:, 0], hours // 24 * 24)
    np.testing.assert_allclose(values[:, 1], np.cos(np.radians(15 * hours + 45)), atol=1e-6)

    assert len(joined.batches({"both": Stack(["sst", "t"], hold=True)})) == len(hours)
    exact = next(joined.batches({"t": Stack("t"), "sst": Stack("sst", "6h")}, 99))
    assert hours_of(exact["t"].times[:, 0]).tolist() == [18, 42, 66, 114]
    with pytest.raises(ValueError, match="at step 0"):
        joined.frames(["t", "sst"])


@pytest.fixture(params=["in the files", "own files"])
def ensemble(request, tmp_path):
    """A series, the options that find its members, and `v[time, member, lat, lon]`."""
    values = random_field(RANDOM, 6, 3, 3, 4)
    coordinates = {"time": range(0, 36, 6), **GRID}
    co2 = {"co2": ("time", np.arange(6))}
    if request.param == "in the files":
        variables = {"v": ("time member lat lon", values), **co2}
        path = write(
            tmp_path / "a.nc", coordinates | {"member": [0, 1, 2]}, variables, chunks={"lon": 2}
        )
        return ncfeed.open(path), {}, values
    parts = {"shared": ncfeed.open(write(tmp_path / "co2.nc", coordinates, co2))}
    for member in range(3):
        variables = {"v": ("time lat lon", values[:, member])}
        parts[f"r{member}"] = ncfeed.open(write(tmp_path / f"r{member}.nc", coordinates, variables))
    return ncfeed.join(parts), {"ensemble": ["r0", "r1", "r2"]}, values


def test_members_are_an_axis_of_a_sample(ensemble, device):
    series, options, values = ensemble
    stacks = {"x": Stack(["v", "co2"], ["0h", "6h"], axes="member")}
    batch = next(series.batches(stacks, 5, device=device, shuffle=True, **options))["x"]
    assert batch.shape == (5, 3, 2, 2, 3, 4)
    array = batch.to_numpy()
    np.testing.assert_array_equal(array[:, :, :, 0], values[batch.steps].swapaxes(1, 2))
    assert (array[:, :, :, 1] == batch.steps[:, None, :, None, None]).all()


def test_members_are_drawn_as_samples_with_one_normalisation(ensemble, device):
    series, options, values = ensemble
    options = options | {"draw": "member", "device": device, "crop": {"lon": 2}}
    statistics = series.statistics(["v", "co2"], **options)
    assert series.statistics(["v", "co2"], weights="area", **options).mean[1] == 2.5
    np.testing.assert_allclose(statistics.mean, [np.nanmean(values, dtype="f8"), 2.5])
    normalised = (values - np.nanmean(values)) / np.nanstd(values)
    stacks = {"x": Stack(["v", "co2"], normalise=statistics), "y": Stack("v", "12h")}
    given = []
    for sample in Loader(series, stacks, 5, shuffle=True, **options):
        x, y = sample["x"], sample["y"]
        for index, (step,) in enumerate(x.steps.tolist()):
            member, first = (int(x.origins[name][index]) for name in ["member", "lon"])
            columns = [first, (first + 1) % 4]
            wanted = normalised[step, member][:, columns]
            np.testing.assert_allclose(x.data[index, 0, 0].cpu(), wanted, atol=1e-5)
            np.testing.assert_array_equal(
                y.data[index, 0, 0].cpu(), values[step + 2, member][:, columns]
            )
            given.append((member, step))
    assert sorted(given) == [(member, step) for member in range(3) for step in range(4)] != given


def test_forcings_of_lead_times_are_at_the_valid_time(tmp_path):
    values = random_field(RANDOM, 2, 3, 3, 4)
    coordinates = {"time": [0, 24], "step": [0, 3, 12], **GRID}
    variables = {"v": ("time step lat lon", values)}
    series = ncfeed.open(write(tmp_path / "a.nc", coordinates, variables, LEAD_ATTRIBUTES))
    channels = ["v", Forcing("sin_time_of_day")]
    sines = np.sin(np.radians(15 * np.array([0, 3, 12]) + 45))

    as_axis = next(series.batches({"x": Stack(channels, axes="step")}, 2))["x"].to_numpy()[:, :, 0]
    np.testing.assert_array_equal(as_axis[:, :, 0], values)
    np.testing.assert_allclose(as_axis[1, :, 1, 0, 0], sines, atol=1e-6)
    drawn = next(series.batches(channels, 6, draw="step"))
    leads = drawn.origins["step"]
    np.testing.assert_array_equal(drawn.to_numpy()[:, 0, 0], values[drawn.steps[:, 0], leads])
    np.testing.assert_allclose(drawn.to_numpy()[:, 0, 1, 0, 0], sines[leads], atol=1e-6)


@pytest.mark.parametrize("has_valid_time", [False, True])
def test_stepping_along_lead_time_keeps_valid_times_and_stays_in_one_forecast(
    tmp_path, has_valid_time
):
    leads = np.array([0, 6, 12, 18])
    for name, start in [("b", 0), ("a", 12)]:
        values = np.broadcast_to(100 * start + leads[:, None, None], (4, 3, 4))
        variables = {"v": ("step lat lon", values), "time": ("", start)}
        attributes = LEAD_ATTRIBUTES | {"time": {"units": HOURS}, "v": {"coordinates": "time"}}
        if has_valid_time:
            variables["valid_time"] = ("step", start + leads)
            attributes |= {"valid_time": {"units": HOURS}, "v": {"coordinates": "time valid_time"}}
        write(tmp_path / f"{name}.nc", {"step": leads, **GRID}, variables, attributes)
    series = pickle.loads(pickle.dumps(ncfeed.open(tmp_path, step_dim="step")))
    assert hours_of(series.steps("v").times).tolist() == [0, 6, 12, 18, 12, 18, 24, 30]
    batch = next(series.batches({"x": Stack("v", ["0h", "12h"])}, 9))["x"]
    assert batch.to_numpy()[:, :, 0, 0, 0].tolist() == [
        [0, 12],
        [6, 18],
        [1200, 1212],
        [1206, 1218],
    ]


@pytest.mark.parametrize(
    "times, steps",
    [
        (["2020-08-02", "2020-08-03"], range(8, 24)),
        ([datetime.date(2020, 8, 4), None], range(24, 29)),
        ([2020, 2021], range(29)),
        (["2020-08-02"], range(8, 16)),
        ([(None, "2020-08-01"), ["2020-08-04", None]], [*range(8), *range(24, 29)]),
        (["2020-08-01", ("2020-08-03T01", "2020-08-03T04")], [*range(8), 16, 17]),
    ],
)
def test_times_takes_lists_and_several_periods(storm, times, steps):
    assert [frame.step for frame in storm.frames("T", times=times)] == list(steps)


def test_a_sample_never_leaves_the_chosen_times(storm):
    window = [np.timedelta64(-3, "h"), datetime.timedelta(hours=6)]
    batch = next(storm.batches({"x": Stack("T", window)}, 99, times="2020-08-02"))["x"]
    assert batch.steps.tolist() == [[step, step + 3] for step in range(8, 13)]
    np.testing.assert_array_equal(batch.to_numpy(), expected("storm", "T")[batch.steps])


def test_shuffle_true_mixes_frames_of_which_the_budget_holds_few(tmp_path):
    coordinates = {"time": range(200), "lat": cell_centres(-90, 90, 128), "lon": range(128)}
    variables = {"v": ("time lat lon", np.zeros((200, 128, 128)))}
    series = ncfeed.open(write(tmp_path / "a.nc", coordinates, variables))

    def share_of_neighbours(shuffle):
        batches = series.batches("v", window=2, shuffle=shuffle, memory=2 << 20)
        return (abs(np.diff([batch.steps[0, 0] for batch in batches])) <= 2).mean()

    assert share_of_neighbours(True) < 0.1 < share_of_neighbours("blocks")


def test_a_loader_of_stacks_knows_its_layouts_and_pickles(storm):
    stacks = {
        "x": Stack(["T", Forcing("cos_zenith")], [-1, 0]),
        "y": Stack("U", [1], output="bf16"),
    }
    loader = Loader(storm, stacks, 4, shuffle=True, crop={"lon": 8}, normalise=(1, 2))
    stacks["x"].channels.clear()
    assert loader.layouts["x"].shape == (4, 2, 7, 37, 8) and loader.layouts["y"].plane_count == 6
    copy = pickle.loads(pickle.dumps(loader))
    for ours, theirs in zip(loader, copy, strict=True):
        assert ours["y"].data.nan_to_num().equal(theirs["y"].data.nan_to_num())
        assert (ours["y"].steps[:, 0] == ours["x"].steps[:, 1] + 1).all()
    with pytest.raises(ValueError, match='stack y: window: "6x" is neither'):
        Loader(storm, {"y": Stack("U", "6x")})
    with pytest.raises(TypeError, match="give a stack a name"):
        Loader(storm, Stack("U"))


@pytest.mark.parametrize("ratio", [2, 3, 4])
@pytest.mark.parametrize("order", ["cf", "fc"])
def test_crops_of_grids_that_share_their_points_start_at_the_same_point(tmp_path, ratio, order):
    lat, lon = np.linspace(90, -90, 6 * ratio + 1), np.linspace(0, 360, 12 * ratio, endpoint=False)
    coarse = grid_of_coordinates(tmp_path / "c.nc", lat[::ratio], lon[::ratio])
    joined = ncfeed.join({"c": coarse, "f": grid_of_coordinates(tmp_path / "f.nc", lat, lon)})
    crop = dict.fromkeys(["lat", "lon"], 2 if order == "cf" else 2 * ratio)
    stacks = {name: Stack([f"{name}/y", f"{name}/x"]) for name in order}
    sample = next(joined.batches(stacks, 200, crop=crop, crops_per_frame=100))
    thinned = sample["f"].to_numpy()[..., ::ratio, ::ratio]
    np.testing.assert_array_equal(thinned, sample["c"].to_numpy())
    assert set(sample["c"].origins["lat"]) == set(range(5))


def test_crops_go_by_index_without_units_and_are_refused_between_other_quantities(tmp_path):
    def joined_with(dimensions, first_axis, units=None):
        coordinates = {"time": [0], dimensions[0]: first_axis, dimensions[1]: range(8)}
        variables = {"f": (f"time {' '.join(dimensions)}", np.zeros((1, len(first_axis), 8)))}
        attributes = units and {dimensions[0]: {"units": units}}
        path = write(tmp_path / f"{dimensions[0]}.nc", coordinates, variables, attributes)
        joined = ncfeed.join({"a": coarse, "b": ncfeed.open(path)})
        return next(joined.batches({"c": Stack("c"), "f": Stack("f")}, crop={"lat": 2}))

    variables = {"c": ("time lat lon", np.zeros((1, 3, 4)))}
    coarse = ncfeed.open(write(tmp_path / "coarse.nc", {"time": [0], **GRID}, variables))
    assert joined_with(["y", "x"], range(6))["f"].shape[-2:] == (4, 8)
    with pytest.raises(
        ValueError, match="stack f: rlat is in degrees, but lat is in degrees north"
    ):
        joined_with(["rlat", "rlon"], range(-75, 90, 30), "degrees")
    with pytest.raises(ValueError, match="unevenly spaced"):
        joined_with(["lat", "lon"], [-80, -40, -10, 10, 40, 80])


def test_forecasts_whose_valid_times_abut_are_not_paired(tmp_path):
    for start, leads in [(0, [0, 6]), (0, [12, 18]), (24, [0, 6, 12, 18])]:
        variables = {"v": ("step lat lon", np.full((len(leads), 3, 4), start)), "time": ("", start)}
        attributes = LEAD_ATTRIBUTES | {"time": {"units": HOURS}}
        write(tmp_path / f"{start}_{leads[0]}.nc", {"step": leads, **GRID}, variables, attributes)
    series = ncfeed.open(tmp_path, step_dim="step")
    batch = next(series.batches({"x": Stack("v", ["0h", "6h"])}, 9))["x"]
    assert batch.steps[:, 0].tolist() == [0, 1, 2, 4, 5, 6]
    assert series.statistics("v", tendency="6h").tendency_std == [0]


def test_a_stack_without_a_grid_takes_anothers_and_its_lead_time(tmp_path):
    coordinates = {"time": [0], "step": [0, 12], **GRID}
    variables = {"v": ("time step lat lon", np.zeros((1, 2, 3, 4))), "co2": ("time", [7])}
    series = ncfeed.open(write(tmp_path / "a.nc", coordinates, variables, LEAD_ATTRIBUTES))
    cosines = np.broadcast_to(np.cos(np.radians(GRID["lon"])), (3, 4))
    stacks = {"f": Stack(["co2", "lat", Forcing("cos_time_of_day")]), "x": Stack("v")}
    planes = next(series.batches(stacks, at={"step": 12}))["f"].to_numpy()[0, 0]
    expected = np.broadcast_arrays(7, GRID["lat"][:, None], -cosines)
    np.testing.assert_allclose(planes, expected, atol=1e-6)

    stacks = {"x": Stack("v", axes="step"), "f": Stack(Forcing("cos_time_of_day"), axes="step")}
    planes = next(series.batches(stacks))["f"].to_numpy()[0, :, 0, 0]
    np.testing.assert_allclose(planes, [cosines, -cosines], atol=1e-6)


def test_the_end_of_an_epoch_is_its_end_on_any_world_size(storm):
    ended, resumed = (Loader(storm, "T", 2, shuffle=True, shard=(0, size)) for size in [3, 1])
    assert len(list(ended)) == 5
    resumed.load_state_dict(ended.state_dict())
    assert resumed.epoch == 1 and len(list(resumed)) == 15


def test_durations_that_lose_most_months_are_warned_of(tmp_path, storm, caplog):
    month_starts = 24 * np.cumsum([0, 31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30])
    variables = {"v": ("time lat lon", np.zeros((12, 3, 4)))}
    path = write(tmp_path / "a.nc", {"time": month_starts, **GRID}, variables)
    assert len(ncfeed.open(path).batches({"x": Stack("v", ["-31d", "0h", "31d"])})) == 1
    assert "only 1 of 12 steps" in caplog.text and "as months are" in caplog.text
    assert "about every 31 d" in run([COMMAND, "info", path]).stdout

    # Here the ends of the series lose the samples.
    caplog.clear()
    assert len(storm.batches({"x": Stack("T", ["-3h", "6h"])}, times="2020-08-04")) == 2
    days = [("2020-08-01", "2020-08-01"), ("2020-08-03", "2020-08-03")]
    assert len(storm.batches({"x": Stack("T", ["0h", "21h"])}, times=days)) == 2
    assert not caplog.text
