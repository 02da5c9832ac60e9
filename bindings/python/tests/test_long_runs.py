"""Outages, kept arrays and invariants, as a training run meets them."""

import pytest
from numpy.testing import assert_array_equal
from support import numbered, python, run, write, write_series

import ncfeed
from ncfeed.torch import Loader


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_skipped_file_is_back_in_the_next_epoch(tmp_path, device, shuffle, caplog):
    series = ncfeed.open(write_series(tmp_path, 3, 2))
    (tmp_path / "01.nc").rename(tmp_path / "away")
    loader = Loader(series, batch_size=3, shuffle=shuffle, on_bad_file="skip", device=device)

    def epoch():
        return sorted(step for batch in loader for step in batch.steps[:, 0].tolist())

    assert epoch() == epoch() == [0, 1, 4, 5]
    (tmp_path / "away").rename(tmp_path / "01.nc")
    assert epoch() == [0, 1, 2, 3, 4, 5]
    assert sum("skipping" in message for message in caplog.messages) == 1


@pytest.mark.parametrize("options", [{}, {"shuffle": True}, {"shuffle": True, "shard": (0, 2)}])
def test_each_outage_of_a_file_is_warned_of_once(tmp_path, options, caplog):
    series = ncfeed.open(write_series(tmp_path, 3, 8))
    path, away = tmp_path / "01.nc", tmp_path / "away"
    path.rename(away)
    options = options | {"on_bad_file": "skip", "reuse_between_epochs": False, "device": "host"}
    loader = Loader(series, **options)

    def warnings_after(epochs):
        for _ in range(epochs):
            list(loader)
        return sum("skipping" in message for message in caplog.messages)

    assert warnings_after(3) == 1
    away.rename(path)
    assert warnings_after(3) == 1
    path.rename(away)
    # Prefetching may have read the first epochs of this outage already.
    assert warnings_after(6) >= 2
    assert warnings_after(0) == warnings_after(3)


def test_arrays_that_are_kept_keep_no_thread():
    script = """
        import pathlib, time, ncfeed, numpy

        def threads():
            names = []
            for task in pathlib.Path("/proc/self/task").iterdir():
                try:
                    names.append((task / "comm").read_text().strip())
                except OSError:  # The thread has just ended.
                    pass
            return [name for name in names if name.startswith("ncfeed")]

        series, cache = ncfeed.open("data/storm"), ncfeed.Cache(1 << 24, "host")
        channel = ncfeed.Channel("T", normalise_along=("lev", [0] * 6, [1] * 6))
        with (
            series.frames(channel, device="host") as frames,
            series.frames("T", cache=cache) as cached,
            series.batches("T", 1, device="host") as batches,
            ncfeed.GpuBuffer(series, "T", device="host") as buffer,
        ):
            handle = buffer.load_steps(range(1), 0).handle()
            kept = [next(frames), next(cached), next(batches), handle]
            assert threads()
        arrays = [numpy.asarray(item) for item in kept]
        arrays += [numpy.from_dlpack(item, copy=copy) for item in kept for copy in [False, True]]
        # A thread that has been joined may be listed for a moment more.
        deadline = time.monotonic() + 30
        while threads() and time.monotonic() < deadline:
            time.sleep(0.001)
        print(threads(), len({array.tobytes() for array in arrays}))
    """
    assert run(python(script)).stdout == "[] 1\n"


@pytest.mark.parametrize("align", ["identical", "common"])
@pytest.mark.parametrize("hour", [0, 10, 12, 99])
def test_a_joined_invariant_leaves_the_steps_alone(tmp_path, align, hour):
    surface = ncfeed.open(write(tmp_path / "surface.nc", range(10, 14)))
    levels = ncfeed.open(write(tmp_path / "levels.nc", range(10, 14)))
    invariants = ncfeed.open(write(tmp_path / "invariants.nc", [hour], name="lsm"))
    series = ncfeed.join({"sfc": surface, "pl": levels, "fx": invariants}, align)
    assert len(series) == 4 and "4 steps from 2000-01-01T10" in repr(series)
    assert_array_equal(series.times, surface.times)
    assert repr(series.steps("lsm")).startswith(f"<ncfeed.Steps: {len(series.steps('lsm'))} step")
    frame = next(series.frames(["sfc/v", ncfeed.Channel("lsm", static=True)], device="host"))
    assert_array_equal(frame["lsm"].to_numpy(), numbered(hour))
