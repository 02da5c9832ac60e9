//! Times print as they parse, grow with their values, and count seconds as the calendar does.
#![no_main]

use ncfeed::Time;
use ncfeed::fuzzing::decode_time;
use ncfeed_fuzz::accepted;

const CALENDARS: [&str; 8] =
    ["standard", "proleptic_gregorian", "julian", "noleap", "all_leap", "360_day", "utc", "tai"];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&[choice, ref bits @ ..], text)) = input.split_first_chunk::<9>() else { return };
    let (text, calendar) = (&*String::from_utf8_lossy(text), CALENDARS[usize::from(choice % 8)]);
    let whole = f64::from(i32::from_le_bytes(*bits.first_chunk().unwrap()));
    let value = if choice < 128 { whole } else { f64::from_le_bytes(*bits) };

    if let Some(period) = accepted(Time::period(text)) {
        assert!(period.start() <= period.end());
        assert_eq!(period.start().to_string().parse::<Time>().unwrap(), *period.start());
    }
    decode_time("days since 2000-01-01", text, value);
    let Some(time) = decode_time(text, calendar, value) else { return };
    // Dates that far off are printed, but not parsed.
    if time.date().0.abs() >= 999_999_999 {
        return;
    }
    assert_eq!(time.to_string().parse::<Time>().unwrap(), time);
    let later = decode_time(text, calendar, value.floor() + 2.0);
    assert!(later.is_none_or(|later| later >= time || value.abs() > 1e15), "{later:?}, {time}");

    // As an origin, the year before 1 is written otherwise in some calendars.
    if time.date().0 > 0 {
        assert_eq!(decode_time(&format!("s since {time}"), calendar, 0.0), Some(time));
    }
    let is_gregorian = calendar == "proleptic_gregorian";
    let epoch = "microseconds since 1970-01-01";
    if is_gregorian && time.date().0.abs_diff(1970) < 250 {
        assert_eq!(decode_time(epoch, calendar, unix_micros(time) as f64), Some(time));
    }
});

/// Counted year by year.
fn unix_micros(time: Time) -> i64 {
    let (year, month, day) = time.date();
    let leap_day = |year: i32| i64::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0));
    let days_of = |years: std::ops::Range<i32>| years.map(|own| 365 + leap_day(own)).sum::<i64>();
    let months = [31, 28 + leap_day(year), 31, 30, 31, 30, 31, 31, 30, 31, 30];
    let in_year = months[..usize::from(month) - 1].iter().sum::<i64>() + i64::from(day) - 1;
    let days = days_of(1970..year) - days_of(year..1970) + in_year;
    days * 86_400_000_000 + time.time_of_day().as_micros() as i64
}
