"""Opening, describing, dates and pickling."""

import datetime
import logging
import pickle
import shutil

import cftime
import netCDF4
import numpy as np
import pytest
import xarray
from support import DATA, expected, numbered, write, write_series

import ncfeed


def test_a_series_describes_itself_as_xarray_does(storm):
    with xarray.open_mfdataset(sorted((DATA / "storm").iterdir())) as theirs:
        assert len(storm) == theirs.sizes["time"] == 29
        np.testing.assert_array_equal(storm.times, theirs["time"])
        assert list(storm.coordinates) == ["lev", "lat", "lon"]
        for name, values in storm.coordinates.items():
            np.testing.assert_array_equal(values, theirs[name])
        assert {name for name, info in storm.variables.items() if info.is_data} == set(theirs)
    t = storm.variables["T"]
    assert (t.dtype, t.dimensions, t.step_axis) == (np.float32, ("time", "lev", "lat", "lon"), 0)
    assert (t.attributes["units"], t.attributes["_FillValue"]) == ("K", float(np.float32(1e15)))
    assert [dim.direction for dim in storm.dimensions("T")] == ["z", "y", "x"]
    assert storm.steps("T").files[3] == (storm.paths[3], range(24, 29))


def test_reprs_spell_out_what_would_steer_a_terminal(tmp_path):
    path = write(tmp_path / "a\x1b[31m\n.nc", range(2), name="v\u202e")
    with netCDF4.Dataset(path, "a") as file:
        file["v\u202e"].long_name = "\x1b[2J"
    series = ncfeed.open(path)
    frames = series.frames()
    frame = next(frames)
    for shown in [series, frames, frame, frame["v\u202e"], series.variables["v\u202e"]]:
        assert "v\\u202e" in repr(shown) and repr(shown).replace("\n", "").isprintable()
    assert len(repr(series).splitlines()) == 3 and "\\x1b[2J" in repr(series)


def test_the_repr_has_files_times_and_variables(storm):
    lines = repr(storm).splitlines()
    assert "4 files" in lines[0] and "NetCDF-4" in lines[0]
    assert lines[1] == "29 steps from 2020-08-01T01:30:00 to 2020-08-04T13:30:00 (standard)"
    assert any(
        line.startswith("  T ") and "float32 (lev 6, lat 37, lon 48)" in line for line in lines
    )


def test_paths_may_be_given_in_any_usual_way(storm):
    files = sorted((DATA / "storm").iterdir())
    for paths in [str(DATA / "storm"), DATA / "storm/*.nc4", files[::-1], iter(map(str, files))]:
        with ncfeed.open(paths) as series:
            assert series.paths == storm.paths == files
    assert ncfeed.open(files[::-1], keep_order=True).paths == files[::-1]


def test_the_options_of_opening_reach_the_engine(tmp_path):
    write(tmp_path / "a.nc", range(4))
    write(tmp_path / "b.nc", range(2, 6))
    with pytest.raises(ValueError, match="--allow overlap"):
        ncfeed.open(tmp_path).check("v")
    assert len(ncfeed.open(tmp_path, allow="overlap").frames()) == 8
    assert len(ncfeed.open(tmp_path, step_dim=None)) == 2
    assert len(ncfeed.open(tmp_path / "a.nc", step_dim="x")) == 8
    assert ncfeed.open(tmp_path, reader="library").variables["v"].library_reason
    with netCDF4.Dataset(tmp_path / "a.nc", "a") as file:
        file["v"].valid_max = np.float32(9)
    for valid_range, missing in [(True, 22), (False, 0)]:
        frame = next(ncfeed.open(tmp_path / "a.nc", valid_range=valid_range).frames())
        assert np.isnan(frame["v"].to_numpy()).sum() == missing


@pytest.mark.parametrize(
    "date",
    [
        "2020-08-02T04:30",
        datetime.datetime(2020, 8, 2, 4, 30),
        datetime.datetime(2020, 8, 2, 6, 30, tzinfo=datetime.timezone(datetime.timedelta(hours=2))),
        np.datetime64("2020-08-02T04:30:00.000000000"),
        cftime.DatetimeGregorian(2020, 8, 2, 4, 30),
    ],
)
def test_a_date_may_be_of_any_kind(storm, date):
    assert storm.steps().at(date) == storm.steps().nearest(date) == 9
    with storm.frames("T", times=(date, None)) as frames:
        assert (len(frames), frames.seek_time(date)) == (20, 9)


@pytest.mark.parametrize(
    "day", ["2020-08-02", datetime.date(2020, 8, 2), np.datetime64("2020-08-02")]
)
def test_a_day_stands_for_all_of_it(storm, day):
    assert [frame.step for frame in storm.frames("T", times=day)] == list(range(8, 16))
    assert len(storm.frames("T", times=slice(None, day))) == 16


@pytest.mark.parametrize("calendar", ["360_day", "noleap", "all_leap", "julian", "standard"])
def test_times_that_numpy_would_get_wrong_are_cftime_dates(tmp_path, calendar):
    units, days = "days since 1500-02-27 06:00", [0, 1, 2, 3, 400]
    series = ncfeed.open(write(tmp_path / "a.nc", days, units=units, calendar=calendar))
    assert list(series.times) == list(cftime.num2date(days, units, calendar))
    assert next(series.frames(times=series.times[2])).time == series.times[2]


def test_years_before_1_mean_the_same_instant_both_ways(tmp_path, recwarn):
    units = "days since 0001-01-01"
    series = ncfeed.open(write(tmp_path / "a.nc", [-800, -400], units=units, calendar="julian"))
    assert series.times[1].year == -1 and not recwarn
    theirs = cftime.num2date(-400, units, "julian")
    assert (
        theirs.year == -2 and series.steps().at(theirs) == series.steps().at(series.times[1]) == 1
    )


def test_coordinates_that_differ_are_told_apart(tmp_path):
    for name, first in [("ua", 0), ("va", 0.5)]:
        with netCDF4.Dataset(write(tmp_path / f"{name}.nc", [0], name=name), "a") as file:
            file.createVariable("y", "f8", "y")[:] = first + np.arange(4)
            file.createVariable("x", "f8", "x")[:] = np.arange(8)
    firsts = {name: values[0] for name, values in ncfeed.open(tmp_path).coordinates.items()}
    assert firsts == {"ua/y": 0, "va/y": 0.5, "x": 0}


def test_steps_without_times_have_none(tmp_path):
    series = ncfeed.open(write(tmp_path / "a.nc", [0, 1], units="moons"))
    assert (len(series), series.times, next(series.frames()).time) == (2, None, None)


def test_variables_with_other_steps_must_be_named(tmp_path):
    write(tmp_path / "a.nc", range(4), name="a")
    write(tmp_path / "b.nc", range(1, 3), name="b")
    series = ncfeed.open(tmp_path)
    with pytest.raises(ValueError, match="a and b differ in their steps"):
        len(series)
    assert series and len(series.steps("b")) == 2 and "differ" in repr(series)

    parts = {"x": ncfeed.open(tmp_path / "a.nc"), "y": ncfeed.open(tmp_path / "b.nc")}
    joined = pickle.loads(pickle.dumps(ncfeed.join(parts, "common")))
    assert len(joined) == 2
    np.testing.assert_array_equal(next(joined.frames(["x/a", "b"]))["x/a"].to_numpy(), numbered(1))


def test_a_pickled_series_is_not_scanned_again(tmp_path, monkeypatch):
    shutil.copytree(DATA / "packed", tmp_path / "packed")
    monkeypatch.chdir(tmp_path)
    series = ncfeed.open("packed")
    saved = pickle.dumps(series)

    monkeypatch.chdir("/")
    (tmp_path / "packed").rename(tmp_path / "away")
    copy = pickle.loads(saved)
    assert repr(copy) == repr(series)
    np.testing.assert_array_equal(copy.times, series.times)

    (tmp_path / "away").rename(tmp_path / "packed")
    values = [frame["msl"].to_numpy() for frame in copy.frames()]
    np.testing.assert_array_equal(values, expected("packed", "msl"))


def test_a_stored_pickle_still_opens():
    saved = (DATA.parent / "tests/fixtures/series.v1").read_bytes()
    head = b"\x80\x03cncfeed._series\nrestore\nB" + len(saved).to_bytes(4, "little")
    assert len(pickle.loads(head + saved + b"\x85R.").steps("day/T")) == 8


def test_faults_are_exceptions_of_the_usual_kinds(storm, tmp_path):
    with pytest.raises(FileNotFoundError) as caught:
        ncfeed.open(tmp_path / "absent.nc")
    assert caught.value.filename == str(tmp_path / "absent.nc")
    (tmp_path / "page.nc").write_text("<html>")
    for kind, words, call in [
        (FileNotFoundError, "no NetCDF files", lambda: ncfeed.open(tmp_path / "*.nc4")),
        (ncfeed.BadFileError, "page.nc: not a NetCDF file", lambda: ncfeed.open(tmp_path)),
        (KeyError, "it has: .*U", lambda: storm.frames("W")),
        (ValueError, "name the one to load", storm.frames),
        (ValueError, "no channel", lambda: storm.frames([])),
        (TypeError, "not 3", lambda: storm.frames([3])),
        (TypeError, 'keyword argument "windw"', lambda: storm.frames("T", windw=2)),
        (TypeError, "^window: ", lambda: storm.frames("T", window="2")),
        (ValueError, "^threads: ", lambda: storm.frames("T", threads=-1)),
        (
            ValueError,
            "expected exact or blocks, or auto",
            lambda: storm.frames("T", shuffle="some"),
        ),
        (ValueError, "not a date", lambda: storm.frames("T", times="yesterday")),
        (TypeError, "expected a date", lambda: storm.frames("T", times=(1, 2))),
        (ValueError, "use reverse", lambda: storm.frames("T", steps=slice(None, None, -1))),
        (TypeError, "a slice or a range", lambda: storm.frames("T", select={"lev": 1})),
        (TypeError, "not a mask", lambda: storm.frames("T", steps=[True, False])),
        (TypeError, "not a mask", lambda: storm.frames("T", at={"lev": np.ones(6, bool)})),
        (TypeError, "a range or a list", lambda: storm.frames("T", steps=(2, 6))),
        (ValueError, "needs .* bytes", lambda: storm.frames("T", memory=1)),
        (ncfeed.DeviceError, "cuda:99", lambda: storm.frames("T", device="cuda:99")),
        (TypeError, "pass the series", lambda: pickle.dumps(storm.frames("T"))),
    ]:
        with pytest.raises(kind, match=words):
            call()
    assert issubclass(ncfeed.BadFileError, OSError)


def test_the_log_goes_through_logging(tmp_path, caplog):
    write_series(tmp_path, 2, 1)
    (tmp_path / "page.nc").write_text("<html> 100%s")
    series = ncfeed.open(tmp_path, skip_bad_files=True)
    [record], [skipped] = caplog.records, series.skipped
    assert (record.name, record.levelno) == ("ncfeed", logging.WARNING)
    assert skipped.path == tmp_path / "page.nc" and skipped.message in record.getMessage()

    with caplog.at_level(logging.DEBUG, "ncfeed"), series.frames() as frames:
        next(frames)
    assert any(record.levelno == logging.DEBUG for record in caplog.records)
    assert "loads gave" in caplog.records[-1].getMessage()


def test_the_options_for_irregular_archives_reach_the_engine(tmp_path):
    write(tmp_path / "a.nc", [0, 1])
    with netCDF4.Dataset(write(tmp_path / "b.nc", [1, 2], name="unused"), "a") as file:
        file.createDimension("expver", 2)
        v = file.createVariable("v", "f4", ("time", "x", "expver", "y"))
        v[0, :, 0], v[1, :, 1] = numbered(7).T, numbered(2).T
    series = ncfeed.open(tmp_path, align=True, coalesce="expver", drop_repeats=True)
    for restored in series, pickle.loads(pickle.dumps(series)):
        frames = [np.array(frame["v"]) for frame in restored.frames("v", device="host")]
        np.testing.assert_array_equal(frames, [numbered(step) for step in range(3)])

    by_name = ncfeed.open(write(tmp_path / "1999.nc", [5]), time_from_name="%Y.nc")
    assert by_name.times[0] == np.datetime64("1999-01-01")
    with pytest.raises((KeyError, ValueError), match="valid_time"):
        ncfeed.open(tmp_path, time_var="valid_time")


def test_a_bad_file_among_several_names_the_option_that_skips_it(tmp_path):
    write(tmp_path / "a.nc", [0])
    (tmp_path / "b.nc").write_text("<html>")
    with pytest.raises(ncfeed.BadFileError) as refusal:
        ncfeed.open(tmp_path)
    assert "skip_bad_files=True" in refusal.value.__notes__[0]


def test_a_join_on_common_times_counts_the_steps_that_it_drops(tmp_path, caplog):
    parts = {
        name: ncfeed.open(write(tmp_path / f"{name}.nc", hours))
        for name, hours in {"a": [0, 1, 2, 3, 4], "b": [2, 3, 9], "c": [2, 3]}.items()
    }
    with caplog.at_level(logging.WARNING):
        ncfeed.join({"c": parts["c"], "again": parts["c"]}, "common")
        ncfeed.join(parts, "common")
    assert caplog.messages == [
        "the join keeps 2 common times, and drops 3 of the 5 steps of a/v, 1 of the 3 steps of b/v"
    ]
