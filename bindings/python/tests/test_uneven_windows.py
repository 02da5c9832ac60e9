"""The warning for windows that cross a gap in time, or run backwards."""

import pytest
from support import write

import ncfeed

GAP = [range(4), range(8, 12)]
OVERLAP = [range(5), range(3, 8)]


@pytest.fixture
def series_of(tmp_path):
    def open_files(files, **options):
        paths = [write(tmp_path / f"{n}.nc", steps, **options) for n, steps in enumerate(files)]
        return ncfeed.open(paths, allow="overlap")

    return open_files


@pytest.fixture
def play(caplog):
    """The number of windows in an epoch, and what two epochs warn of their windows."""

    def play_twice(series, **options):
        caplog.clear()
        frames = series.frames(device="host", **options)
        count = sum(1 for _ in frames)
        frames.set_epoch(1)
        assert sum(1 for _ in frames) == count
        return count, [message for message in caplog.messages if " windows " in message]

    return play_twice


@pytest.mark.parametrize(
    ("options", "crossing"),
    [
        ({"window": 2}, 1),
        ({"window": 3, "shuffle": True}, 2),
        ({"window": 2, "spacing": 3}, 3),
        ({"window": 4, "hop": 2}, 1),
    ],
)
def test_one_warning_counts_what_skip_gaps_leaves_out(series_of, play, options, crossing):
    series = series_of(GAP)
    count, [warning] = play(series, **options)
    assert warning == (
        f"{crossing} of {count} windows cross a gap in time, first from step 3 at "
        "2000-01-01T03:00:00 to step 4 at 2000-01-01T08:00:00; skip_gaps leaves them out"
    )
    assert play(series, skip_gaps=True, **options) == (count - crossing, [])


@pytest.mark.parametrize("files", [OVERLAP, [range(5), range(4, 9)]])
def test_overlapping_files_name_drop_repeats(series_of, play, files):
    _, [warning] = play(series_of(files), window=3)
    assert warning.startswith("2 of 8 windows run backwards or repeat a time, first from step 4")
    assert "drop_repeats" in warning


def test_an_overlap_without_a_repeated_time_names_only_skip_gaps(series_of, play):
    _, [warning] = play(series_of([range(0, 20, 2), range(15, 20, 2)]), window=2, steps=range(11))
    assert warning.startswith("1 of 10 windows run backwards") and "drop_repeats" not in warning


def test_gaps_and_overlaps_share_the_warning(series_of, play):
    _, [warning] = play(series_of([*OVERLAP, range(20, 23)]), window=2)
    assert "1 of 12 windows cross a gap" in warning and "1 of 12 windows run backwards" in warning


@pytest.mark.parametrize(
    "options",
    [{}, {"window": 2, "hop": 2}, {"window": 2, "steps": range(4)}]
    + [{"window": 2, "steps": steps} for steps in [[7, 6, 5, 4], slice(4, 8, 2)]],
)
def test_windows_that_cross_nothing_are_not_warned_of(series_of, play, options):
    assert play(series_of(GAP), **options)[1] == []


def test_months_are_evenly_spaced(series_of, play):
    months = series_of([[0, 31, 60, 91, 121, 152]], units="days")
    assert play(months, window=3) == (4, [])
