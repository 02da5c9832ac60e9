//! The groups of steps that a mean over time is taken of.

use super::calendar::Calendar;
use super::date::{Date, MICROS_PER_SECOND};
use super::datetime::Time;
use crate::util::names::named;

const MICROS_PER_HOUR: i64 = 3600 * MICROS_PER_SECOND;
const SEASONS: [&str; 4] = ["DJF", "MAM", "JJA", "SON"];

/// Which steps are averaged together. Each group has a *key*, and groups are in the order of their keys.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Grouping {
    /// All steps. The key is 0.
    #[default]
    All,
    /// The steps of each calendar year, which is the key.
    Year,
    /// The steps of each season, over all years. The keys 0 to 3 stand for DJF, MAM, JJA and SON.
    Season,
    /// The steps of each month from 1 to 12, over all years.
    Month,
    /// The steps of each day of the year, counted from 1, over all years.
    DayOfYear,
    /// The steps of each hour from 0 to 23, over all days.
    Hour,
    /// Each step by itself, for means over the grid. The key is the step.
    Step,
}

named!(Grouping, "grouping": All = "all", Year = "year", Season = "season", Month = "month", DayOfYear = "dayofyear", Hour = "hour", Step = "step");

impl Grouping {
    /// Whether a group comes round again, as each January does.
    pub(crate) fn is_cyclic(self) -> bool {
        matches!(self, Self::Season | Self::Month | Self::DayOfYear | Self::Hour)
    }

    /// `None` if the key depends on a time, and there is none.
    pub(crate) fn key(self, step: usize, time: Option<(Time, Calendar)>) -> Option<i64> {
        let date = || time.map(|(time, _)| time.to_date());
        Some(match self {
            Self::All => 0,
            Self::Year => date()?.year,
            Self::Season => date()?.month % 12 / 3,
            Self::Month => date()?.month,
            Self::DayOfYear => {
                let (date, calendar) = (date()?, time?.1);
                let new_year = Date { month: 1, day: 1, ..date };
                calendar.day_number_unchecked(date) - calendar.day_number_unchecked(new_year) + 1
            }
            // A leap second belongs to the day's last hour.
            Self::Hour => (time?.0.micros_of_day() / MICROS_PER_HOUR).min(23),
            Self::Step => step as i64,
        })
    }

    /// The name of a season, and otherwise the key as a number.
    #[doc(hidden)]
    pub fn label(self, key: i64) -> String {
        let season = SEASONS.get(key as usize).filter(|_| self == Self::Season);
        season.map_or_else(|| key.to_string(), |&name| name.into())
    }

    /// The time that stands for a cyclic group, in the cycle of `reference`.
    pub(crate) fn time_in_cycle(
        self,
        key: i64,
        reference: Time,
        calendar: Calendar,
    ) -> Option<Time> {
        let date = reference.to_date();
        let middle_of = |month| Time::new(Date { month, day: 15, ..date }, 0);
        match self {
            Self::Season => Some(middle_of(3 * key + 1)),
            Self::Month => Some(middle_of(key)),
            Self::DayOfYear => Some(Time::new(calendar.date_in_year(date.year, key)?, 0)),
            Self::Hour => Some(Time::new(date, key * MICROS_PER_HOUR)),
            Self::All | Self::Year | Self::Step => None,
        }
    }
}
