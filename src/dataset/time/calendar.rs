//! The CF calendars, each as a numbering of days.

use super::{MICROS_PER_DAY, Time};

/// The first day of the Gregorian calendar. The day before it was 1582-10-04.
const REFORM: Date = (1582, 10, 15);

/// Year, month and day.
pub(super) type Date = (i64, i64, i64);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::dataset) enum Calendar {
    /// Julian before the reform, Gregorian from it on.
    Standard,
    ProlepticGregorian,
    Julian,
    NoLeap,
    AllLeap,
    Days360,
    /// Gregorian, and its units count leap seconds.
    Utc,
    /// Gregorian, on a clock that runs some seconds ahead of the others.
    Tai,
}

impl Calendar {
    /// `name` is empty where a file names none.
    pub fn parse(name: &str) -> Option<Self> {
        Some(match name.to_ascii_lowercase().replace([' ', '-', '_'], "").as_str() {
            "" | "standard" | "gregorian" | "mixed" => Self::Standard,
            "prolepticgregorian" | "proleptic" | "iso8601" => Self::ProlepticGregorian,
            "julian" => Self::Julian,
            "noleap" | "365day" | "365days" | "365d" | "365" => Self::NoLeap,
            "allleap" | "366day" | "366days" | "366d" | "366" => Self::AllLeap,
            "360day" | "360days" | "360d" | "360" => Self::Days360,
            "thirtydaymonths" | "uniform30day" => Self::Days360,
            "utc" => Self::Utc,
            "tai" => Self::Tai,
            _ => return None,
        })
    }

    /// As CF spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Standard => "standard",
            Self::ProlepticGregorian => "proleptic_gregorian",
            Self::Julian => "julian",
            Self::NoLeap => "noleap",
            Self::AllLeap => "all_leap",
            Self::Days360 => "360_day",
            Self::Utc => "utc",
            Self::Tai => "tai",
        }
    }

    /// The calendar whose dates this one has from `earliest` on. Those that give the same are
    /// compatible.
    pub fn in_effect(self, earliest: Time) -> Self {
        match self {
            Self::Standard if date_of(earliest) < REFORM => self,
            Self::Standard | Self::Utc => Self::ProlepticGregorian,
            _ => self,
        }
    }

    /// The number of a date's day, if the calendar has that date.
    pub(super) fn day_number(self, date: Date) -> Option<i64> {
        Some(self.days_until(date)).filter(|&number| self.date(number) == date)
    }

    /// Microseconds since day 0, without leap seconds. A day that its month lacks is the month's end.
    pub fn micros(self, time: Time) -> i128 {
        let (year, month, _) = date_of(time);
        let since = |date, micros: i128| {
            i128::from(self.days_until(date)) * i128::from(MICROS_PER_DAY) + micros
        };
        since(date_of(time), time.micros_of_day.into()).min(since((year, month + 1, 1), -1))
    }

    fn days_until(self, date: Date) -> i64 {
        let (year, month, day) = date;
        let own = match self {
            Self::Standard if date < REFORM => Self::Julian,
            other => other,
        };
        let before_month: i64 = (1..month.min(13)).map(|month| own.month_len(year, month)).sum();
        own.year_start(year) + before_month + day - 1
    }

    pub(super) fn date(self, number: i64) -> Date {
        if self == Self::Standard {
            let date = Self::ProlepticGregorian.date(number);
            return if date < REFORM { Self::Julian.date(number) } else { date };
        }
        let days_in_400_years = self.year_start(400) - self.year_start(0);
        let mut year = (number * 400).div_euclid(days_in_400_years) + 1;
        while self.year_start(year) > number {
            year -= 1;
        }
        let (mut month, mut day) = (1, number - self.year_start(year));
        while day >= self.month_len(year, month) {
            day -= self.month_len(year, month);
            month += 1;
        }
        (year, month, day + 1)
    }

    /// The number of 1 January. Julian and Gregorian days share one numbering.
    fn year_start(self, year: i64) -> i64 {
        let multiples_before = |of: i64| (year + of - 1).div_euclid(of);
        match self {
            Self::Standard | Self::ProlepticGregorian | Self::Utc | Self::Tai => {
                365 * year + multiples_before(4) - multiples_before(100) + multiples_before(400)
            }
            Self::Julian => 365 * year + multiples_before(4) - 2,
            Self::NoLeap => 365 * year,
            Self::AllLeap => 366 * year,
            Self::Days360 => 360 * year,
        }
    }

    fn month_len(self, year: i64, month: i64) -> i64 {
        match month {
            _ if self == Self::Days360 => 30,
            2 => self.year_start(year + 1) - self.year_start(year) - 337,
            4 | 6 | 9 | 11 => 30,
            _ => 31,
        }
    }
}

fn date_of(time: Time) -> Date {
    (time.year.into(), time.month.into(), time.day.into())
}
