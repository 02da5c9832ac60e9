//! The leap seconds that CF's `utc` calendar counts.

use super::calendar::Calendar;
use super::date::{Date, MICROS_PER_DAY, MICROS_PER_SECOND};

/// The year and month that began just after each leap second.
#[rustfmt::skip]
const MONTHS_AFTER_LEAP_SECONDS: [(i64, i64); 27] = [
    (1972, 7), (1973, 1), (1974, 1), (1975, 1), (1976, 1), (1977, 1), (1978, 1), (1979, 1),
    (1980, 1), (1981, 7), (1982, 7), (1983, 7), (1985, 7), (1988, 1), (1990, 1), (1991, 1),
    (1992, 7), (1993, 7), (1994, 7), (1996, 1), (1997, 7), (1999, 1), (2006, 1), (2009, 1),
    (2012, 7), (2015, 7), (2017, 1),
];

/// The total length of the leap seconds before the day with this number.
pub(super) fn micros_before(day: i64) -> i64 {
    let count = MONTHS_AFTER_LEAP_SECONDS
        .into_iter()
        .filter_map(|(year, month)| Calendar::Utc.day_number(Date { year, month, day: 1 }))
        .take_while(|&day_after_leap| day_after_leap <= day)
        .count();
    count as i64 * MICROS_PER_SECOND
}

/// Corrects a day number and a time of day that were computed as if no day had a leap second.
pub(super) fn correct(day: i64, micros_of_day: i64) -> (i64, i64) {
    let corrected = micros_of_day - micros_before(day);
    if corrected >= 0 {
        return (day, corrected);
    }
    let previous_day_len = MICROS_PER_DAY + micros_before(day) - micros_before(day - 1);
    (day - 1, corrected + previous_day_len)
}
