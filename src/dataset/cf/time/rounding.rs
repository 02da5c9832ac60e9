//! Finds the roundest instants that times stored as `f32` can stand for.
//!
//! An `f32` has 24 bits, so a count of days since 2015 is some seconds off by 2020, and one since
//! 1858 some minutes. Every instant between the midpoints to its two neighbours is stored as the same value.

use std::collections::HashSet;

use super::date::{MICROS_PER_DAY, MICROS_PER_SECOND};
use super::datetime::Time;
use super::units::TimeUnits;

const SECOND: i64 = MICROS_PER_SECOND;
const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;

/// `f32` holds every integer up to this one.
pub(crate) const MAX_EXACT_F32: i64 = 1 << f32::MANTISSA_DIGITS;

/// Lengths in microseconds, roundest first. Each divides a day.
#[rustfmt::skip]
const GRIDS: [i64; 21] = [
    24 * HOUR, 12 * HOUR, 6 * HOUR, 3 * HOUR, HOUR,
    30 * MINUTE, 15 * MINUTE, 10 * MINUTE, 5 * MINUTE, MINUTE,
    30 * SECOND, 15 * SECOND, 10 * SECOND, 5 * SECOND, SECOND,
    100_000, 10_000, 1_000, 100, 10, 1,
];

/// The instants that are stored as one value.
struct Interval {
    micros_of_day: i64,
    /// How far the interval reaches from that time, in microseconds.
    reach_before: f64,
    reach_after: f64,
    /// A midpoint is stored as the neighbour whose last bit is 0.
    includes_ends: bool,
}

impl Interval {
    fn new(value: f32, time: Time, micros_per_unit: f64) -> Self {
        let reach = |neighbour: f32| {
            (f64::from(neighbour) - f64::from(value)).abs() / 2.0 * micros_per_unit
        };
        Self {
            micros_of_day: time.micros_of_day(),
            reach_before: reach(value.next_down()),
            reach_after: reach(value.next_up()),
            includes_ends: value.to_bits() & 1 == 0,
        }
    }

    /// The distance to the nearest multiple of `grid` in the interval. `None` if two are as near.
    fn shift_to(&self, grid: i64) -> Option<i64> {
        let before = self.micros_of_day % grid;
        let after = grid - before;
        let is_leap_second = self.micros_of_day >= MICROS_PER_DAY;
        if before == 0 || is_leap_second {
            return Some(0);
        }
        let reaches = |distance: i64, reach: f64| {
            (distance as f64) < reach || (self.includes_ends && distance as f64 == reach)
        };
        match (reaches(before, self.reach_before), reaches(after, self.reach_after)) {
            (true, true) if before == after => None,
            (true, true) => Some(if before < after { -before } else { after }),
            (true, false) => Some(-before),
            (false, true) => Some(after),
            (false, false) => None,
        }
    }
}

/// Moves each of `times`, which were decoded from `values`, to its roundest instant, unless the
/// values were stored exactly.
pub(crate) fn round_f32_times(times: &mut [Option<Time>], values: &[f32], units: &TimeUnits) {
    let valid_values = times.iter().zip(values).filter_map(|(time, &value)| time.map(|_| value));
    let is_exact_integer = |value: f32| value.fract() == 0.0 && value.abs() < MAX_EXACT_F32 as f32;
    if valid_values.clone().all(is_exact_integer) {
        return;
    }
    if !may_be_exact(valid_values, units) {
        return move_to_roundest(times, values, units);
    }
    // Rounding makes even steps uneven, so undoing it must make them more even.
    let mut rounded = times.to_vec();
    move_to_roundest(&mut rounded, values, units);
    if distinct_intervals(&rounded, units) < distinct_intervals(times, units) {
        times.copy_from_slice(&rounded);
    }
}

/// Whether the values are whole minutes from their origin, and not by chance.
fn may_be_exact(mut values: impl Iterator<Item = f32> + Clone, units: &TimeUnits) -> bool {
    let is_multiple =
        |count: f32, length: i64| f64::from(count) * units.micros_per_unit() % length as f64 == 0.0;
    // In seconds since 1970, one rounded value in 15 is a whole minute.
    let rules_out_chance = values.clone().count() >= 3;
    values.all(|value| {
        let resolution = value.abs().next_up() - value.abs();
        is_multiple(value, MINUTE)
            && (rules_out_chance || is_multiple(resolution, MINUTE) || is_multiple(value, HOUR))
    })
}

/// How many different lengths the intervals between neighbouring times have.
fn distinct_intervals(times: &[Option<Time>], units: &TimeUnits) -> usize {
    let micros = times.iter().flatten().map(|&time| units.calendar.micros(time));
    let intervals = micros.clone().zip(micros.skip(1)).map(|(earlier, later)| later - earlier);
    intervals.collect::<HashSet<_>>().len()
}

/// All times stay on the coarsest grid that fits them all. Otherwise a step of a ten-minute series that
/// can also stand for a quarter past would be taken for that.
fn move_to_roundest(times: &mut [Option<Time>], values: &[f32], units: &TimeUnits) {
    let micros_per_unit = units.micros_per_unit();
    let fits_all = |grid: &i64| {
        let pairs = times.iter().zip(values);
        pairs
            .filter_map(|(&time, &value)| Some(Interval::new(value, time?, micros_per_unit)))
            .all(|interval| interval.shift_to(*grid).is_some())
    };
    let common_grid = GRIDS.into_iter().find(fits_all).unwrap_or(1);
    for (time, &value) in times.iter_mut().zip(values) {
        let Some(time) = time else { continue };
        let interval = Interval::new(value, *time, micros_per_unit);
        let mut grids = GRIDS.into_iter().filter(|grid| grid % common_grid == 0);
        if let Some(shift) = grids.find_map(|grid| interval.shift_to(grid)) {
            *time = units.calendar.shift(*time, shift);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::calendar::Calendar;
    use super::*;
    use crate::decode::Number;

    /// Stores `count` times, `interval` seconds apart from `start` on, and expects them back.
    #[track_caller]
    fn assert_recovered(units: &str, start: f64, interval: f64, count: usize) {
        let units = TimeUnits::parse(units, Calendar::Standard).unwrap();
        let stride = interval * 1e6 / units.micros_per_unit();
        let exact: Vec<f64> = (0..count).map(|step| start + step as f64 * stride).collect();
        let values: Vec<f32> = exact.iter().map(|&value| value as f32).collect();
        let decode = |value: f64, epsilon| units.time(Number::Float(value), epsilon);
        let mut times: Vec<_> =
            values.iter().map(|&value| decode(value.into(), f32::EPSILON.into())).collect();
        round_f32_times(&mut times, &values, &units);
        let expected: Vec<_> = exact.iter().map(|&value| decode(value, f64::EPSILON)).collect();
        assert_eq!(times, expected);
    }

    #[test]
    fn regular_times_are_recovered() {
        for minutes in [10.0, 15.0, 20.0, 30.0, 60.0] {
            assert_recovered("days since 1858-11-17", 58_849.0, 60.0 * minutes, 500);
        }
        assert_recovered("days since 2015-01-01", 1826.0, 60.0, 3000);
        assert_recovered("days since 2030-01-01", -3653.0, 3600.0, 100);
        assert_recovered("seconds since 1970-01-01", 1_577_836_800.0, 3600.0, 100);
        assert_recovered("hours since 1-1-1", 17_698_224.0, 3.0 * 3600.0, 100);
        assert_recovered("seconds since 2020-01-01", 40_000.0, 0.1, 100);
    }

    #[test]
    fn times_that_are_stored_exactly_stay() {
        assert_recovered("days since 1-1-1", 737_426.062_5, 3.0 * 3600.0, 16);
        assert_recovered("seconds since 2020-05-18 12:29:11", 0.0, 37.25, 100);
    }

    #[test]
    fn exact_times_stay_however_few_a_file_has() {
        for count in [1, 2, 3, 50] {
            for step in (0..12).map(f64::from) {
                let minutes = "minutes since 1970-01-01";
                assert_recovered(minutes, 26_297_280.0 + 6.0 * step, 360.0, count);
                assert_recovered(minutes, 26_297_280.0 + 2.0 * step, 120.0, count);
                assert_recovered("hours since 1-1-1", 17_698_226.0 + 2.0 * step, 7200.0, count);
                assert_recovered("minutes since 2000-01-01 00:00:07", 8e6 + step, 60.0, count);
                assert_recovered(
                    "days since 1858-11-17 00:02",
                    58_849.0 + step / 4.0,
                    21_600.0,
                    count,
                );
            }
        }
    }

    #[test]
    fn whole_minutes_that_rounding_made_are_recovered() {
        assert_recovered("minutes since 1970-01-01", 26_297_280.0, 300.0, 50);
        for quarter in (0..96).map(f64::from) {
            assert_recovered("seconds since 1970-01-01", 1_577_836_800.0 + 900.0 * quarter, 0.0, 1);
        }
    }
}
