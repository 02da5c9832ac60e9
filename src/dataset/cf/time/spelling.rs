//! Rewrites dates such as `10-JUN-1996`, `January 1, 1970` and `2000/01/31` in ISO 8601's order.
//!
//! Where the order of the fields would be a guess, as in `01/02/2000` or `1-JAN-99`, nothing is rewritten.

use super::calendar::Calendar;

const MONTH_NAMES: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

#[derive(Clone, Copy)]
enum Field<'a> {
    Year(&'a str),
    NamedMonth(usize),
    /// One or two digits: a day or a month.
    Short(&'a str),
}

/// `text` is in lower case. Its time of day and its zone follow the date in the result.
pub(super) fn to_iso_order(text: &str) -> Option<String> {
    let text = text.trim();
    if text.starts_with('-') {
        return None;
    }
    if matches!(text.len(), 12 | 14) && text.bytes().all(|byte| byte.is_ascii_digit()) {
        return Some(format!("{} {}", &text[..8], &text[8..]));
    }
    match split_leading_clock(text) {
        Some((clock, date)) => reorder(&format!("{date} {clock}")),
        None => reorder(text),
    }
}

/// Rewrites ISO 8601's ordinal date, such as `2020-012`, with its month and day.
pub(super) fn from_day_of_year(text: &str, calendar: Calendar) -> Option<String> {
    let (year, after_year) = text.trim().split_once('-')?;
    let digit_count = after_year.bytes().take_while(u8::is_ascii_digit).count();
    let (day, rest) = after_year.split_at(digit_count);
    if year.len() != 4 || day.len() != 3 {
        return None;
    }
    let date = calendar.date_in_year(year.parse().ok()?, day.parse().ok()?)?;
    Some(format!("{year}-{}-{}{rest}", date.month, date.day))
}

/// Splits `00:00:00 utc on 1 january 1970` into its time of day and its date.
fn split_leading_clock(text: &str) -> Option<(&str, &str)> {
    let (clock, date) = text.split_once(' ')?;
    let (hours, _) = clock.split_once(':')?;
    let date = date.trim_start_matches("utc ").trim_start_matches("on ");
    (hours.len() <= 2).then_some((clock, date))
}

fn reorder(text: &str) -> Option<String> {
    use Field::{NamedMonth, Short, Year};
    let (first, after_first) = next_field(text)?;
    let (second, after_second) = next_field(after_first)?;
    let (third, rest) = match (first, second) {
        (NamedMonth(month), Year(year)) => return Some(format!("{year}-{month}{after_second}")),
        _ => next_field(after_second)?,
    };
    match (first, second, third) {
        (Short(day), NamedMonth(month), Year(year))
        | (NamedMonth(month), Short(day), Year(year))
        | (Year(year), NamedMonth(month), Short(day)) => {
            Some(format!("{year}-{month}-{day}{rest}"))
        }
        // After a space, the numbers might be a time of day or a zone.
        (Year(year), Short(month), Short(day)) if !after_first.starts_with(' ') => {
            let has_one_separator = after_first.as_bytes()[0] == after_second.as_bytes()[0];
            has_one_separator.then(|| format!("{year}-{month}-{day}{rest}"))
        }
        _ => None,
    }
}

/// The next run of digits or of letters, and the text after it.
fn next_field(text: &str) -> Option<(Field<'_>, &str)> {
    let text = text.strip_prefix(['-', '/', '.', ',']).unwrap_or(text).trim_start();
    let digit_count = text.bytes().take_while(u8::is_ascii_digit).count();
    let letter_count = text.bytes().take_while(u8::is_ascii_lowercase).count();
    let (word, rest) = text.split_at(digit_count.max(letter_count));
    let field = match (digit_count, letter_count) {
        (4, _) => Field::Year(word),
        (1 | 2, _) => Field::Short(word),
        (0, 3..) => {
            Field::NamedMonth(MONTH_NAMES.iter().position(|name| name.starts_with(word))? + 1)
        }
        _ => return None,
    };
    Some((field, rest))
}
