//! The CF calendars, each as a numbering of days.

use super::date::Date;

/// The first day of the Gregorian calendar. The day before it was 1582-10-04.
pub(super) const GREGORIAN_REFORM: Date = Date { year: 1582, month: 10, day: 15 };

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Calendar {
    /// Julian before the reform of 1582, and Gregorian since.
    Standard,
    ProlepticGregorian,
    Julian,
    NoLeap,
    AllLeap,
    Days360,
    /// Gregorian, with leap seconds counted in elapsed time.
    Utc,
    /// Gregorian, in atomic time, which runs some seconds ahead of UTC.
    Tai,
}

impl Calendar {
    /// An empty name, as for a file that names no calendar, gives the standard one.
    pub fn parse(name: &str) -> Option<Self> {
        let name = name.to_ascii_lowercase().replace([' ', '-', '_', '/'], "");
        let name = name.strip_suffix("calendar").filter(|stem| !stem.is_empty()).unwrap_or(&name);
        Some(match name {
            "" | "standard" | "gregorian" | "mixed" => Self::Standard,
            "juliangregorian" | "gregorianjulian" | "mixedgregorianjulian" => Self::Standard,
            "prolepticgregorian" | "gregorianproleptic" | "proleptic" | "iso8601" => {
                Self::ProlepticGregorian
            }
            "julian" | "prolepticjulian" | "julianproleptic" => Self::Julian,
            "noleap" | "365day" | "365days" | "365d" | "365" => Self::NoLeap,
            "gregoriannoleap" | "nonleap" | "noleapyear" | "noleapyears" => Self::NoLeap,
            "allleap" | "366day" | "366days" | "366d" | "366" => Self::AllLeap,
            "360day" | "360days" | "360d" | "360" => Self::Days360,
            "thirtydaymonths" | "uniform30day" => Self::Days360,
            // As ROMS writes them.
            "360.0daysineveryyear" => Self::Days360,
            "365.0daysineveryyear" => Self::NoLeap,
            "utc" => Self::Utc,
            "tai" => Self::Tai,
            _ => return None,
        })
    }

    /// The calendar's name, as CF spells it.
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

    /// The number of a date's day, if the calendar has that date.
    pub(super) fn day_number(self, date: Date) -> Option<i64> {
        let number = self.day_number_unchecked(date);
        (self.date(number) == date).then_some(number)
    }

    /// As [`Self::day_number`], but a day past the end of its month runs on into the next.
    pub(super) fn day_number_unchecked(self, date: Date) -> i64 {
        let Date { year, month, day } = date;
        let calendar = match self {
            Self::Standard if date < GREGORIAN_REFORM => Self::Julian,
            other => other,
        };
        let days_before_month: i64 =
            (1..month.min(13)).map(|month| calendar.month_len(year, month)).sum();
        calendar.year_start(year) + days_before_month + day - 1
    }

    pub(super) fn date(self, day_number: i64) -> Date {
        if self == Self::Standard {
            let date = Self::ProlepticGregorian.date(day_number);
            return if date < GREGORIAN_REFORM { Self::Julian.date(day_number) } else { date };
        }
        let days_in_400_years = self.year_start(400) - self.year_start(0);
        let mut year = (day_number * 400).div_euclid(days_in_400_years) + 1;
        while self.year_start(year) > day_number {
            year -= 1;
        }
        let mut month = 1;
        let mut days_left = day_number - self.year_start(year);
        while days_left >= self.month_len(year, month) {
            days_left -= self.month_len(year, month);
            month += 1;
        }
        Date { year, month, day: days_left + 1 }
    }

    /// The date of a day of the year, which is counted from 1.
    pub(super) fn date_in_year(self, year: i64, day_of_year: i64) -> Option<Date> {
        let date = self.date(self.day_number(Date { year, month: 1, day: 1 })? + day_of_year - 1);
        (date.year == year).then_some(date)
    }

    /// The day number of 1 January. Julian and Gregorian days share one numbering.
    fn year_start(self, year: i64) -> i64 {
        let multiples_before = |period: i64| (year + period - 1).div_euclid(period);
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
            // The other eleven months have 337 days.
            2 => self.year_start(year + 1) - self.year_start(year) - 337,
            4 | 6 | 9 | 11 => 30,
            _ => 31,
        }
    }
}
