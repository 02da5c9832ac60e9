//! Encodes times as CF's counts of a unit since an origin.

use super::attributes::{AttributeList, text};
use crate::dataset::cf::{Calendar, Time};

/// Each with its length in microseconds.
const UNITS: [(&str, i128); 4] = [
    ("days", 86_400_000_000),
    ("hours", 3_600_000_000),
    ("minutes", 60_000_000),
    ("seconds", 1_000_000),
];

pub(super) struct TimeEncoding {
    calendar: Calendar,
    origin: Time,
    unit: (&'static str, i128),
}

impl TimeEncoding {
    /// The longest unit that counts all `times` in whole numbers, or else seconds.
    pub fn new(calendar: Calendar, times: &[Time]) -> Self {
        // Few programs read the calendar `utc`. Without its leap seconds, the dates stay as they are.
        let calendar =
            if calendar == Calendar::Utc { Calendar::ProlepticGregorian } else { calendar };
        // Calendars differ in how they write the years before 1.
        let year = times.iter().min().map_or(1, |time| time.date().0).max(1);
        let origin = Time::checked(year, 1, 1, 0).expect("each year has a first day");
        let counts_all = |(_, micros): &(&str, i128)| {
            times
                .iter()
                .all(|&time| (calendar.micros(time) - calendar.micros(origin)) % micros == 0)
        };
        Self { calendar, origin, unit: UNITS.into_iter().find(counts_all).unwrap_or(UNITS[3]) }
    }

    pub fn count(&self, time: Time) -> f64 {
        (self.calendar.micros(time) - self.calendar.micros(self.origin)) as f64 / self.unit.1 as f64
    }

    pub fn attributes(&self) -> AttributeList {
        let origin = self.origin.to_string().replace('T', " ");
        vec![
            text("units", format!("{} since {origin}", self.unit.0)),
            text("calendar", self.calendar.name()),
        ]
    }
}
