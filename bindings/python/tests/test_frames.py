"""Frames, batches and buffers: that each option reaches the engine, and what comes back."""

import threading

import netCDF4
import numpy as np
import pytest
import xarray
from numpy.testing import assert_array_equal
from support import DATA, expected, numbered, write_series

import ncfeed
from ncfeed import Channel


def steps(frames):
    return [frame.step for frame in frames]


def test_frames_hold_what_netcdf4_reads(storm, device):
    with storm.frames(["U", "V"], device=device) as frames:
        assert (len(frames), frames.device) == (29, device)
        for step, frame in enumerate(frames):
            assert (frame.step, frame.time, list(frame)) == (step, storm.times[step], ["U", "V"])
            for name, field in frame.items():
                assert_array_equal(field.to_numpy(), expected("storm", name)[step])
        assert (field.shape, field.dtype, field.device) == ((6, 37, 48), np.float32, device)
        assert frames.metrics().bytes_delivered == 2 * 29 * field.nbytes
    assert step == 28 and frames.closed and "closed" in repr(frames)
    assert repr(frame).startswith("<ncfeed.Frame 28 at 2020-08-04T13:30:00: U float32 (6, 37, 48)")
    assert_array_equal(field.to_numpy(), expected("storm", "V")[28])
    with pytest.raises(ValueError, match="closed"):
        next(frames)


def test_a_run_holds_consecutive_frames(storm, device):
    frames = storm.frames(["U", Channel("T", static=True)], device=device)
    assert next(frames).step == 0
    runs = list(frames.runs(5))
    assert [len(run.steps) for run in runs] == [5, 2, 5, 3, 5, 3, 5]
    values = np.concatenate([run["U"].to_numpy() for run in runs])
    assert_array_equal(values, expected("storm", "U")[1:])
    assert_array_equal(np.concatenate([run.times for run in runs]), storm.times[1:])
    assert_array_equal(runs[3]["T"].to_numpy(), expected("storm", "T")[:1])
    assert_array_equal(runs[1].to_xarray()["U"].time, storm.times[6:8])
    assert repr(runs[1]).startswith("<ncfeed.Run from step 6: U float32 (2, 6, 37, 48)")

    frames.set_epoch(3)
    run = next(frames.runs())
    assert (run.steps, run.epoch) == (tuple(range(8)), 3)
    with pytest.raises(ValueError, match="cannot be zero"):
        next(frames.runs(0))
    with pytest.raises(ValueError, match="a window here has 2"):
        next(storm.frames("U", window=2, device=device).runs())


def test_regions_and_channels(storm, device):
    lat, t = storm.coordinates["lat"], expected("storm", "T")[0]
    channels = [
        "T",
        Channel("T", "top", select={"lev": slice(-2, 99)}),
        Channel("T", "scaled", pick={"lev": np.array([5, 0])}, normalise=(200, 2)),
        Channel("T", "levels", at={"lev": 1000}, normalise_along=("lev", iter([100]), [4])),
        Channel("T", "first", static=True),
    ]
    region = {
        "between": {"lat": (lat[3], lat[5])},
        "flip": "lat",
        "select": {"lon": range(0, 9, 4)},
    }
    storm.dimensions(channels[3])
    frames = storm.frames(channels, device=device, **region)
    frame, t = next(frames), t[:, 5:2:-1, 0:9:4]
    wanted = [t, t[4:], (t[[5, 0]] - 200) / 2, (t[:1] - 100) / 4, t]
    for field, values in zip(frame.values(), wanted, strict=True):
        assert_array_equal(field.to_numpy(), values)
    assert_array_equal(frames.dimensions("top")[1].values, lat[5:2:-1])
    assert next(frames)["first"].is_static


def test_which_steps_and_in_what_order(storm):
    def played(**options):
        return steps(storm.frames("T", **options))

    assert played(steps=slice(-3, 100)) == [26, 27, 28]
    assert played(steps=range(0, 9, 4), reverse=True) == [8, 4, 0]
    assert played(steps=np.array([5, 1, 5])) == [5, 1, 5]
    assert played(shard=(1, 2)) == list(range(14, 28))
    assert played(shard=(1, 2), equal_shards=False) == list(range(15, 29))
    assert played(shuffle=True, seed=1) == played(shuffle="blocks", seed=1) != played(shuffle=True)
    assert sorted(played(shuffle="exact")) == played(shuffle=False) != played(shuffle="exact")

    windows = storm.frames("T", steps=range(9), window=2, spacing=3, hop=4)
    assert [steps(window) for window in windows] == [[0, 3], [4, 7]]
    windows = storm.frames("T", steps=[0, 1, 5, 6], window=2, skip_gaps=True)
    assert [steps(window) for window in windows] == [[0, 1], [5, 6]]
    loop = storm.frames("T", steps=range(2), looping=True)
    assert [next(loop).epoch for _ in range(5)] == [0, 0, 1, 1, 2]


def test_output_types(device):
    series, values = ncfeed.open(DATA / "packed"), expected("packed", "msl")[0]
    scaled = Channel("msl", normalise=(101_000, 1000))

    def first(channel="msl", **options):
        return next(series.frames(channel, device=device, **options))["msl"]

    assert_array_equal(first(output=np.float64).to_numpy().astype("f4"), values)
    assert first(output="raw").dtype == np.int16
    assert first(scaled, output="float16").to_numpy().dtype == np.float16
    half = first(output="bf16")
    assert (half.dtype, half.nbytes) == ("bfloat16", 2 * values.size)
    np.testing.assert_allclose(half.to_numpy(), values, rtol=2**-8)


def test_waived_checksums_give_the_same_values_from_fewer_inflated_bytes(tmp_path, device):
    values = np.arange(2 * 8 * 64 * 64, dtype="f4").reshape(2, 8, 64, 64)
    with netCDF4.Dataset(tmp_path / "levels.nc", "w") as file:
        for name, size in zip(["time", "lev", "y", "x"], values.shape, strict=True):
            file.createDimension(name, size)
        options = {"zlib": True, "shuffle": False, "chunksizes": (1, 8, 64, 64)}
        file.createVariable("v", "f4", tuple(file.dimensions), **options)[:] = values
    series = ncfeed.open(tmp_path / "levels.nc", step_dim="time")

    def bytes_inflated(**options):
        with series.frames("v", pick={"lev": 0}, device=device, inflate="cpu", **options) as frames:
            assert_array_equal([frame["v"].to_numpy() for frame in frames], values[:, :1])
            return frames.metrics().bytes_inflated

    assert bytes_inflated() == values.nbytes
    assert bytes_inflated(verify_checksums=False) == values.nbytes // 8


def test_the_options_of_loading_reach_the_engine(storm, device):
    def play(**options):
        with storm.frames("T", device=device, **options) as frames:
            last = [frame["T"].to_numpy() for frame in frames][-1]
            return frames, frames.metrics(), last

    assert play(threads=3, reads=5, placement="any")[0].threads == 3
    assert play(share_node=(0, 1000))[0].threads == 1
    assert play(inflate="gpu")[1].chunks_on_device > 0 == play(inflate="cpu")[1].chunks_on_device
    assert play(transfer="pageable")[1].pinned_bytes == 0 < play()[1].pinned_bytes
    assert play(memory=1 << 20)[1].device_bytes <= 1 << 20
    assert_array_equal(play(sentinel=-1)[2], np.nan_to_num(expected("storm", "T")[-1], nan=-1))

    cache = ncfeed.Cache(1 << 24, device)
    assert play(cache=cache)[1].bytes_cached == 0 == play(cache=cache)[1].bytes_read
    assert cache.hits > 0 and 0 < cache.resident_bytes <= cache.capacity
    cache.clear()
    assert cache.resident_bytes == 0

    for reuses in [True, False]:
        frames = storm.frames("T", device=device, reuse_between_epochs=reuses)
        assert len(steps(frames)) == 29
        before = frames.metrics().loads
        frames.set_epoch(1)
        assert len(steps(frames)) == 29 and (frames.metrics().loads == before) == reuses


def test_seeking_turning_polling_and_resuming(storm):
    frames = storm.frames("T")
    assert frames.seek(20) == frames.poll(30).step == 20
    frames.reverse = True
    assert (frames.reverse, next(frames).step) == (True, 19)
    other = storm.frames("T")
    other.resume(frames.position())
    assert steps(other) == list(range(18, -1, -1))
    with pytest.raises(StopIteration):
        other.poll()
    with pytest.raises(ValueError, match="another shuffle"):
        storm.frames("T", shuffle=True).resume(frames.position())


def test_a_bad_file_stops_play_or_is_skipped(tmp_path):
    series = ncfeed.open(write_series(tmp_path, 3, 2))
    (tmp_path / "01.nc").rename(tmp_path / "away")
    skipping, frames = series.frames(on_bad_file="skip"), series.frames()
    assert steps(skipping) == [0, 1, 4, 5]
    assert [(bad.path.name, bad.steps) for bad in skipping.skipped] == [("01.nc", [2, 3])]

    assert steps([next(frames), next(frames)]) == [0, 1]
    for _ in range(3):
        with pytest.raises(FileNotFoundError, match="01.nc"):
            next(frames)
    (tmp_path / "away").rename(tmp_path / "01.nc")
    assert steps(frames) == [2, 3, 4, 5]


def test_threads_that_share_frames_get_each_once(storm):
    frames, seen = storm.frames("T"), []
    threads = [threading.Thread(target=lambda: seen.extend(steps(frames))) for _ in range(4)]
    for action in [threading.Thread.start, threading.Thread.join]:
        for thread in threads:
            action(thread)
    assert sorted(seen) == list(range(29))


def test_a_labelled_copy_equals_xarrays(storm, device):
    with xarray.open_mfdataset(sorted((DATA / "storm").iterdir())) as theirs:
        frame = next(storm.frames(["T", "U"], steps=[9], device=device, flip="lat"))
        ours, wanted = frame.to_xarray(), theirs[["T", "U"]].isel(time=9, lat=slice(None, None, -1))
        xarray.testing.assert_equal(ours.drop_vars("step"), wanted)
        assert (ours["T"].attrs["units"], ours["lev"].attrs["units"]) == ("K", "hPa")

        handle = ncfeed.GpuBuffer(storm, "T", device=device).load_file(1, 0).handle()
        xarray.testing.assert_equal(handle["T"].to_xarray().drop_vars("step"), theirs["T"][8:16])


def test_labels_are_those_of_the_frames_own_file(storm):
    series = ncfeed.open(DATA / "packed")
    for frame in series.frames(output="raw"):
        decoded = xarray.decode_cf(frame.to_xarray())["msl"]
        assert_array_equal(decoded.astype("f4"), expected("packed", "msl")[frame.step])
    with pytest.raises(ValueError, match="differ in scale_factor"):
        ncfeed.GpuBuffer(series, output="raw").load_steps(
            slice(0, None, 20), 0
        ).handle().to_xarray()

    frame = next(storm.frames("T", sentinel=-999))
    assert_array_equal(xarray.decode_cf(frame.to_xarray())["T"], expected("storm", "T")[0])
    assert frame in {frame}


def test_channels_on_other_points_are_not_aligned_with_each_other(storm):
    channels = [
        Channel("T", at={"lev": [1000]}),
        Channel("U", normalise=np.array([0, 2]), pick={"lev": [5]}),
    ]
    ours = next(storm.frames(channels)).to_xarray()
    assert (ours["T"].dims, ours["U"].dims) == (("lev", "lat", "lon"), ("lev_U", "lat", "lon"))
    assert_array_equal(ours["U"], expected("storm", "U")[0, 5:] / 2)
    assert "units" not in ours["U"].attrs


def test_batches(storm, device):
    batches = storm.batches(["T", "U"], 4, window=2, shuffle=True, drop_last=True, device=device)
    assert len(batches) == 7
    for batch in batches:
        assert batch.channels == {"T": slice(0, 6), "U": slice(6, 12)}
        assert_array_equal(batch.times, storm.times[batch.steps])
        assert_array_equal(batch.to_numpy()[:, :, 6:], expected("storm", "U")[batch.steps])
    assert (batch.shape, batch.epoch) == ((4, 2, 12, 37, 48), 0)


def test_slots_under_the_callers_control(tmp_path, device):
    series = ncfeed.open(write_series(tmp_path, 3, 2))
    with ncfeed.GpuBuffer(series, slots=2, device=device) as buffer:
        assert (len(buffer), buffer.slot_steps, buffer.size(1)) == (2, 2, ncfeed.Size(2, 256))
        assert buffer.axis(2, "time").tolist() == [4, 5]
        with pytest.raises(ValueError, match="slot 0 is empty"):
            buffer.handle(0)

        first = buffer.load_file(0, 0)
        with first.handle() as handle:
            second = buffer.load_steps(slice(1, None, 3), 0)
            with pytest.raises(ncfeed.LeasedError):
                buffer.handle(0)
            with pytest.raises(TimeoutError):
                second.handle(timeout=0.12)
            assert buffer.try_handle(0) is None
            assert_array_equal(handle["v"].to_numpy(), [numbered(0), numbered(1)])
        with pytest.raises(ValueError, match="released"):
            handle["v"]
        with pytest.raises(ncfeed.CancelledError, match="superseded"):
            first.handle()

        handle = buffer.handle(0)
        assert (handle.slot, handle.steps, list(handle.times)) == (
            0,
            (1, 4),
            list(series.times[1::3]),
        )
        assert_array_equal(second.try_handle()["v"].to_numpy(), [numbered(1), numbered(4)])
        buffer.load_file(2, 0).cancel()
        with pytest.raises(ncfeed.CancelledError, match="cancelled"):
            buffer.handle(0, timeout=float("inf"))
