"""`Steps`, and conversions between Python's dates and the engine's."""

from __future__ import annotations

import datetime
import warnings
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _core


class HasIsoformat(Protocol):
    def isoformat(self) -> str: ...


Date: TypeAlias = str | np.datetime64 | HasIsoformat
"""Text such as "2020-01" or "2020-01-31T18:00", or a date of `datetime`, NumPy or `cftime`."""

GREGORIAN_CALENDARS = {"standard", "proleptic_gregorian", "utc", "tai"}
GREGORIAN_REFORM = np.datetime64("1582-10-15")


def date_text(date: Date) -> str:
    if isinstance(date, str | np.datetime64):
        return str(date)
    if isinstance(date, datetime.datetime) and date.utcoffset() is not None:
        date = date.astimezone(datetime.UTC)
    if not hasattr(date, "isoformat"):
        raise TypeError(f"expected a date as text, a datetime or a numpy.datetime64, not {date!r}")
    if not getattr(date, "has_year_zero", True) and (year := getattr(date, "year", 1)) < 0:
        # The engine's years are astronomical: the year before 1 is 0.
        return f"{year + 1}-{date.isoformat()[1:].partition('-')[2]}"
    return date.isoformat()


def as_datetime64(dates: NDArray[np.int64], calendar: str) -> NDArray[np.datetime64] | None:
    """Converts rows of year, month, day and microseconds, where month 0 means no time.

    Returns None if any date would mean something else in NumPy's proleptic Gregorian calendar.
    """
    has_time = dates[:, 1] > 0
    year, month, day, micros = dates[has_time].T
    if calendar not in GREGORIAN_CALENDARS or (abs(year) > 200_000).any():
        return None
    months = ((year - 1970) * 12 + month - 1).astype("M8[M]")
    days = months.astype("M8[D]") + (day - 1).astype("m8[D]")
    has_invalid_day = (days.astype("M8[M]") != months).any()
    has_julian_date = calendar == "standard" and (days < GREGORIAN_REFORM).any()
    if has_invalid_day or has_julian_date:
        return None
    times = np.full(len(dates), np.datetime64("NaT", "us"))
    times[has_time] = days + micros.astype("m8[us]")
    return times


def as_cftime(dates: NDArray[np.int64], calendar: str) -> NDArray[np.object_]:
    import cftime

    date_types = {
        "standard": cftime.DatetimeGregorian,
        "julian": cftime.DatetimeJulian,
        "noleap": cftime.DatetimeNoLeap,
        "all_leap": cftime.DatetimeAllLeap,
        "360_day": cftime.Datetime360Day,
    }
    date_type = date_types.get(calendar, cftime.DatetimeProlepticGregorian)
    years = dates[:, 0]
    has_time = dates[:, 1] > 0
    has_year_zero = True if ((years < 1) & has_time).any() else None

    def convert(year: int, month: int, day: int, micros: int) -> object:
        seconds, micros = divmod(min(micros, 86_400 * 10**6 - 1), 10**6)
        parts = (year, month, day, seconds // 3600, seconds // 60 % 60, seconds % 60, micros)
        try:
            return date_type(*parts, has_year_zero=has_year_zero)
        except ValueError:  # The files were allowed to differ in their calendars.
            return cftime.datetime(*parts, calendar="")

    with warnings.catch_warnings(action="ignore", category=cftime.CFWarning):
        return np.array([convert(*date) if date[1] else None for date in dates.tolist()], object)


class Steps:
    """The steps of one variable, numbered from 0 through its files."""

    def __init__(self, steps: _core.Steps) -> None:
        self._steps = steps

    def __len__(self) -> int:
        return self._steps.count()

    @property
    def calendar(self) -> str | None:
        """The CF name of the calendar, or None if no step has a time."""
        return self._steps.calendar()

    @cached_property
    def times(self) -> NDArray[Any] | None:
        """The time of each step, or None if none has one.

        As in xarray, times are `datetime64[us]`, or `cftime` dates if NumPy's calendar cannot
        represent them. A step without a time has NaT or None. The year before 1 is 0.
        """
        if self.calendar is None:
            return None
        dates = np.frombuffer(self._steps.dates(), np.int64).reshape(-1, 4)
        times: NDArray[Any] | None = as_datetime64(dates, self.calendar)
        if times is None:
            times = as_cftime(dates, self.calendar)
        times.flags.writeable = False
        return times

    @property
    def files(self) -> list[tuple[Path | str, range]]:
        """Each file that has the variable, and its steps."""
        return [(path, range(start, end)) for path, start, end in self._steps.files()]

    @property
    def gaps(self) -> list[tuple[int, int]]:
        """The steps before and after each gap, where times are over 1.5 intervals apart."""
        return self._steps.gaps()

    def at(self, time: Date) -> int | None:
        """The first step at exactly this time."""
        return self._steps.at(date_text(time))

    def nearest(self, time: Date) -> int | None:
        """The step closest to a time, or None if no step has one."""
        return self._steps.nearest(date_text(time))

    def seconds_between(self, start: Date, end: Date) -> float:
        """The seconds from `start` to `end` in the steps' calendar, which must have both dates."""
        return self._steps.seconds_between(date_text(start), date_text(end))

    def _times_of(self, steps: Any) -> Any:
        return None if self.times is None else self.times[steps]

    def _summary(self) -> str:
        count = f"{len(self)} step{'' if len(self) == 1 else 's'}"
        if self.times is None or len(self) == 0:
            return count
        first, last = (str(self.times[step]).removesuffix(".000000") for step in (0, -1))
        return f"{count} from {first} to {last} ({self.calendar})"

    def __repr__(self) -> str:
        return f"<ncfeed.Steps: {self._summary()}>"
