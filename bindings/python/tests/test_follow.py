"""Following a writer process that uses netCDF4-python."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import simulate

import ncfeed

STEPS = 1000
PATIENCE = 60
WRITERS = [
    (file_format, "close", *counts)
    for file_format in ["NETCDF3_CLASSIC", "NETCDF4"]
    for counts in [(STEPS, 50), (7, 10), (7, 250)]
] + [("NETCDF3_CLASSIC", "sync", 333, 125)]


@pytest.mark.parametrize(("file_format", "after_step", "steps_per_file", "steps_per_line"), WRITERS)
def test_no_step_is_lost_repeated_or_torn(
    tmp_path: Path, file_format: str, after_step: str, steps_per_file: int, steps_per_line: int
) -> None:
    counts = map(str, [STEPS, steps_per_file, steps_per_line])
    command = [sys.executable, simulate.__file__, str(tmp_path), file_format, after_step, *counts]
    environment = {**os.environ, "HDF5_USE_FILE_LOCKING": "TRUE"}
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=environment, bufsize=0) as writer:
        assert writer.stdin is not None
        try:
            series = ncfeed.open(tmp_path, follow=True, follow_open_files=after_step == "sync")
            options = {"follow": True, "steps": slice(STEPS), "device": "host"}
            with series.frames(["u", "v", "height"], **options) as frames:
                for step in range(STEPS):
                    frame = frames.poll(PATIENCE)
                    assert frame is not None, f"no step {step}; the writer has {writer.poll()}"
                    assert frame.step == step
                    assert frame.time == np.datetime64("2020-01-01") + np.timedelta64(step, "h")
                    assert np.array_equal(frame["u"], simulate.values(step))
                    assert np.array_equal(frame["v"], -simulate.values(step))
                    assert np.array_equal(frame["height"], simulate.values(0))
                    if (step + 1) % steps_per_line == 0 and step + 1 < STEPS:
                        writer.stdin.write(b"\n")
                assert list(frames) == []
            writer.stdin.close()
            assert writer.wait(PATIENCE) == 0
        finally:
            writer.kill()


def test_batches_cannot_follow(storm: ncfeed.Series) -> None:
    with pytest.raises(ValueError, match="only frames can follow"):
        storm.batches("T", follow=True)
