//! The CF calendars, each as a numbering of days.

/// The first day of the Gregorian calendar. The day before it was 1582-10-04.
const REFORM: Date = (1582, 10, 15);

/// Year, month and day.
pub(super) type Date = (i64, i64, i64);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Calendar {
    /// Julian before the reform, Gregorian from it on.
    Standard,
    ProlepticGregorian,
    Julian,
    NoLeap,
    AllLeap,
    Days360,
}

impl Calendar {
    pub fn parse(name: &str) -> Option<Self> {
        Some(match name.to_ascii_lowercase().replace([' ', '-'], "_").as_str() {
            "" | "standard" | "gregorian" => Self::Standard,
            "proleptic_gregorian" => Self::ProlepticGregorian,
            "julian" => Self::Julian,
            "noleap" | "no_leap" | "365_day" | "365_days" | "365" => Self::NoLeap,
            "all_leap" | "allleap" | "366_day" | "366_days" | "366" => Self::AllLeap,
            "360_day" | "360_days" | "360" => Self::Days360,
            _ => return None,
        })
    }

    /// The number of a date's day, if the calendar has that date.
    pub fn day_number(self, date: Date) -> Option<i64> {
        let (year, month, day) = date;
        let own = match self {
            Self::Standard if date < REFORM => Self::Julian,
            other => other,
        };
        let before_month: i64 = (1..month.min(13)).map(|month| own.month_len(year, month)).sum();
        let number = own.year_start(year) + before_month + day - 1;
        (self.date(number) == date).then_some(number)
    }

    pub fn date(self, number: i64) -> Date {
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
            Self::Standard | Self::ProlepticGregorian => {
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
