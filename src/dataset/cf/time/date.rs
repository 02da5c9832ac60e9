//! A plain year, month and day, and the lengths and limits that all time code shares.

pub(super) const MICROS_PER_SECOND: i64 = 1_000_000;
pub(crate) const MICROS_PER_DAY: i64 = 86_400 * MICROS_PER_SECOND;
/// The length of a day that ends in a leap second.
pub(super) const MAX_MICROS_PER_DAY: i64 = MICROS_PER_DAY + MICROS_PER_SECOND;

/// A value whose year is further from zero is taken for corrupt, not for a date.
pub(super) const MAX_YEAR: i64 = 1_000_000_000;

/// A date that need not exist in any calendar. Months and days count from 1.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Date {
    pub year: i64,
    pub month: i64,
    pub day: i64,
}

impl Date {
    /// Splits a number such as 20200131.
    pub fn from_yyyymmdd(digits: i64) -> Self {
        Self { year: digits / 10_000, month: digits / 100 % 100, day: digits % 100 }
    }
}
