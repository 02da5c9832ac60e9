"""`Series.read`: its values, its errors, and its use from threads and processes."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import netCDF4
import numpy as np
import pytest
import zarr
from numpy.testing import assert_array_equal
from support import DATA, expected, numbered, python, run, write, write_series

import ncfeed
from ncfeed import Channel


def test_it_gives_the_chosen_steps_and_region_as_a_writable_array(storm):
    values = storm.read("T", times="2020-08-02", at={"lev": [500]})
    level = list(storm.coordinates["lev"]).index(500)
    assert values.dtype == np.float32 and values.flags.c_contiguous
    assert_array_equal(values, expected("storm", "T")[8:16, [level]])
    values[:] = 0
    assert_array_equal(storm.read("T"), expected("storm", "T"))
    assert_array_equal(storm.read("U", steps=[28, 3, 3]), expected("storm", "U")[[28, 3, 3]])
    assert storm.read("U", steps=slice(0, 0)).shape == (0, 6, 37, 48)
    assert_array_equal(storm.read("lat", output="f64"), storm.coordinates["lat"])
    assert_array_equal(ncfeed.open(DATA / "packed").read(), expected("packed", "msl"))


def test_a_range_may_have_an_open_end(storm):
    values = storm.read("T", between={"lat": (29, None), "lev": (None, 500)})
    assert_array_equal(values, expected("storm", "T")[:, 4:, 34:])


def test_a_channels_own_options_take_precedence(storm):
    channel = Channel("T", pick={"lev": [1]}, flip="lon", normalise=(0, 2))
    region = {"select": {"lev": slice(3), "lat": slice(5)}, "flip": "lat"}
    values = storm.read(channel, steps=[0], normalise=(1, 1), **region)
    assert_array_equal(values, expected("storm", "T")[:1, 1:2, 4::-1, ::-1] / 2)


@pytest.mark.parametrize("output", ["raw", "f16", "bf16", np.float64])
def test_each_output_is_that_of_frames(storm, output):
    frame = next(storm.frames("T", output=output, device="host"))["T"].to_numpy()
    assert_array_equal(storm.read("T", steps=[0], output=output)[0], frame, strict=True)


def test_it_gives_an_array_on_a_device(storm, device):
    array = storm.read("T", steps=slice(2), device=device, sentinel=-1)
    assert (array.device, array.shape) == (device, (2, 6, 37, 48))
    assert_array_equal(array.to_numpy(), np.nan_to_num(expected("storm", "T")[:2], nan=-1))


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"channel": "nothing"}, KeyError, "nothing"),
        ({"channel": ["T", "U"]}, TypeError, "one variable"),
        ({"times": "1999"}, ValueError, "times run from 2020-08-01T01:30"),
        ({"steps": [29]}, ValueError, "no step 29"),
        ({"at": {"height": 2}}, ValueError, "no dimension"),
        ({"at": {"time": "2020-08-02"}}, ValueError, "steps or times choose"),
        ({"shuffle": True}, TypeError, "shuffle"),
        ({"threads": 0}, ValueError, "threads"),
    ],
)
def test_a_bad_argument_is_named(storm, arguments, error, words):
    with pytest.raises(error, match=words):
        storm.read(**{"channel": "T", **arguments})


def test_a_file_that_changes_between_reads_is_refused(tmp_path):
    series = ncfeed.open(write_series(tmp_path, 2, 3, zlib=True))
    assert_array_equal(series.read(steps=[4])[0], numbered(4))
    write(tmp_path / "01.nc", [7, 8], zlib=True)
    with pytest.raises(ncfeed.BadFileError, match="01.nc"):
        series.read(steps=[4])
    assert_array_equal(series.read(steps=[1])[0], numbered(1))


def test_a_range_that_empties_a_frame_is_warned_of_once(tmp_path, caplog):
    with netCDF4.Dataset(write(tmp_path / "a.nc", [0, 1]), "a") as file:
        file["v"].valid_max = np.float32(50)
    series = ncfeed.open(tmp_path)
    series.read(steps=[0])
    assert not caplog.records
    assert np.isnan(series.read()[1]).all() and np.isnan(series.read()[1]).all()
    assert len(caplog.records) == 1 and "valid range" in caplog.text


def test_a_frame_without_a_stored_chunk_is_warned_of(tmp_path, caplog):
    group = zarr.open_group(tmp_path)
    shapes = {"shape": (2, 4), "chunks": (1, 2), "dimension_names": ["time", "x"]}
    group.create_array("v", dtype="f4", fill_value=np.nan, **shapes)[0, :2] = 1
    series = ncfeed.open(tmp_path)
    assert_array_equal(series.read(steps=[0]), [[1, 1, np.nan, np.nan]])
    assert "no stored chunk" not in caplog.text
    assert np.isnan(series.read()[1]).all() and "no stored chunk" in caplog.text


def test_many_threads_read_at_once(storm):
    series = pickle.loads(pickle.dumps(storm))
    with ThreadPoolExecutor(8) as pool:
        pairs = list(pool.map(lambda step: series.read("T", steps=[step, 28 - step]), range(29)))
    wanted = expected("storm", "T")
    assert_array_equal(pairs, np.stack([wanted, wanted[::-1]], 1))


def test_reads_reuse_their_threads_and_work_in_a_forked_child():
    script = """
        import os, ncfeed, numpy

        series = ncfeed.open("data/storm")
        wanted = series.read("T", threads=1)
        threads = set(os.listdir("/proc/self/task"))
        for step in range(10):
            series.read("T", steps=[step], threads=1)
        assert set(os.listdir("/proc/self/task")) <= threads

        kept = series.read("T", threads=3)
        if (child := os.fork()) == 0:
            again = series.read("T", threads=3)
            os._exit(not all(numpy.array_equal(wanted, other, True) for other in [kept, again]))
        assert os.waitpid(child, 0)[1] == 0
        assert numpy.array_equal(series.read("T", threads=3), wanted, True)
    """
    run(python(script))


def test_keeping_all_frames_works_or_points_to_read(tmp_path):
    series = ncfeed.open(write_series(tmp_path, 8, 1, shape=(256, 512)))
    assert len(list(series.frames(device="host", memory=64 << 20))) == 8
    with pytest.raises(ncfeed.LeasedError, match=r"series\.read"):
        list(series.frames(device="host", memory=3 << 20))
