//! Where a time lies in its day and its year, and in the Earth's orbit.

use super::calendar::Calendar;
use super::date::{Date, MICROS_PER_DAY};

const DAYS_IN_TROPICAL_YEAR: f64 = 365.2422;

#[derive(Clone, Copy)]
pub(crate) struct TimePhase {
    /// From 0 at midnight UTC, up to 1.
    pub day_fraction: f64,
    /// From 0 at the start of 1 January, up to 1.
    pub year_fraction: f64,
    /// Days since noon on 2000-01-01. A calendar whose years all have one length has no place in
    /// history, so each of its years stands for the orbit of 2001.
    pub days_since_j2000: f64,
}

impl Calendar {
    /// `micros` counts from day 0, as in [`Self::micros`].
    pub fn phase(self, micros: i128) -> TimePhase {
        let day = micros.div_euclid(MICROS_PER_DAY.into()) as i64;
        let day_fraction = micros.rem_euclid(MICROS_PER_DAY.into()) as f64 / MICROS_PER_DAY as f64;
        let new_year =
            |calendar: Self, year| calendar.day_number_unchecked(Date { year, month: 1, day: 1 });
        let year = self.date(day).year;
        let days_in_year = new_year(self, year + 1) - new_year(self, year);
        let year_fraction =
            ((day - new_year(self, year)) as f64 + day_fraction) / days_in_year as f64;
        let days_since_2000 = match self {
            Self::NoLeap | Self::AllLeap | Self::Days360 => {
                366.0 + year_fraction * DAYS_IN_TROPICAL_YEAR
            }
            _ => (day - new_year(Self::ProlepticGregorian, 2000)) as f64 + day_fraction,
        };
        TimePhase { day_fraction, year_fraction, days_since_j2000: days_since_2000 - 0.5 }
    }
}
