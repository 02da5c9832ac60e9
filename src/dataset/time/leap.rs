//! The leap seconds that CF's `utc` calendar counts.

use super::{Calendar, MICROS_PER_DAY, MICROS_PER_SECOND};

/// The years and months that began just after one.
#[rustfmt::skip]
const MONTHS: [(i64, i64); 27] = [
    (1972, 7), (1973, 1), (1974, 1), (1975, 1), (1976, 1), (1977, 1), (1978, 1), (1979, 1),
    (1980, 1), (1981, 7), (1982, 7), (1983, 7), (1985, 7), (1988, 1), (1990, 1), (1991, 1),
    (1992, 7), (1993, 7), (1994, 7), (1996, 1), (1997, 7), (1999, 1), (2006, 1), (2009, 1),
    (2012, 7), (2015, 7), (2017, 1),
];

/// The numbers of the days that began just after one.
fn days_after() -> impl Iterator<Item = i64> {
    MONTHS.into_iter().filter_map(|(year, month)| Calendar::Utc.day_number((year, month, 1)))
}

/// The microseconds that were inserted before a day.
pub(super) fn inserted_before(day: i64) -> i64 {
    days_after().take_while(|&after| after <= day).count() as i64 * MICROS_PER_SECOND
}

/// Corrects a day and a time of day that were worked out as if no day had a leap second.
pub(super) fn correct(day: i64, micros: i64) -> (i64, i64) {
    match micros - inserted_before(day) {
        early @ ..0 => {
            (day - 1, early + MICROS_PER_DAY + inserted_before(day) - inserted_before(day - 1))
        }
        micros => (day, micros),
    }
}
