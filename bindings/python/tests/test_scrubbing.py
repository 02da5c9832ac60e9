"""Scrubbing and switching."""

import numpy as np
import pytest
from support import expected

import ncfeed


def test_a_slider_gets_true_frames_and_next_gives_the_last_seek(storm: ncfeed.Series) -> None:
    with storm.frames("T", device="host") as frames:
        sought = set()
        for step in [20, 3, 27, 11, 19] * 20:
            sought.add(frames.seek(step))
            if (frame := frames.poll()) is not None:
                assert frame.step in sought
                np.testing.assert_array_equal(frame["T"], expected("storm", "T")[frame.step])
        frames.seek(5)
        assert next(frames).step == 5


def test_a_switch_keeps_the_place_and_the_options_that_are_not_given(storm: ncfeed.Series) -> None:
    with storm.frames("T", device="host", pick={"lev": [1]}) as frames:
        frames.seek(9)
        held = next(frames)
        frames.switch("U")
        np.testing.assert_array_equal(next(frames)["U"], expected("storm", "U")[9, [1]])
        frames.reverse = True
        frames.switch(pick=None, steps=slice(0, None, 4))
        with pytest.raises(KeyError, match="nothing"):
            frames.switch("nothing")
        assert [(frame.step, frame["U"].shape[0]) for frame in frames] == [(8, 6), (4, 6), (0, 6)]
        np.testing.assert_array_equal(held["T"], expected("storm", "T")[9, [1]])


def test_a_negative_seek_counts_from_the_end(storm):
    with storm.frames("T") as frames:
        assert [frames.seek(step) for step in [-1, -29, -100]] == [28, 0, 0]
