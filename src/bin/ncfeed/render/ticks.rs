//! Chooses round values along the axes and the colour bar, and writes their labels.

use super::axis::{Axis, Quantity};
use super::colours::Scale;
use super::longitudes::FULL_CIRCLE;

const MAX_BAR_INTERVALS: usize = 6;
/// Wide spacings in degrees, which divide a right angle or a full circle.
const DEGREE_SPACINGS: [f64; 6] = [10.0, 15.0, 30.0, 60.0, 90.0, 180.0];
/// Keeps a tick that rounding has put just beyond an end.
const TOLERANCE: f64 = 1e-9;

pub struct Tick {
    /// How far along the axis or the bar the tick lies.
    pub fraction: f64,
    pub label: String,
}

/// Has more than `max_intervals` where those would leave a single tick, which gives no scale.
pub fn along_axis(axis: &Axis, max_intervals: usize) -> Vec<Tick> {
    let ticks = dividing(axis, max_intervals);
    if ticks.len() < 2 { dividing(axis, 2 * max_intervals + 1) } else { ticks }
}

fn dividing(axis: &Axis, max_intervals: usize) -> Vec<Tick> {
    let low = axis.start.min(axis.end);
    let high = axis.start.max(axis.end);
    let quantity = axis.measure.quantity;
    let min_spacing = (high - low) / max_intervals as f64;
    let spacing = match quantity {
        Quantity::Index => round_spacing(min_spacing).max(1.0),
        Quantity::Longitude | Quantity::Latitude if min_spacing > 5.0 => {
            let spacing = DEGREE_SPACINGS.into_iter().find(|&spacing| spacing >= min_spacing);
            spacing.unwrap_or(round_spacing(min_spacing))
        }
        _ => round_spacing(min_spacing),
    };
    let label = |value: f64| match quantity {
        Quantity::Longitude => {
            let east = value - FULL_CIRCLE * (value / FULL_CIRCLE).round();
            let is_antimeridian = (east.abs() - 180.0).abs() < spacing / 1e3;
            label_degrees(east, spacing, if is_antimeridian { ["", ""] } else { ["W", "E"] })
        }
        Quantity::Latitude => label_degrees(value, spacing, ["S", "N"]),
        _ => label_number(value, spacing, low.abs().max(high.abs())),
    };
    let tick = |value| Tick { fraction: axis.fraction(value), label: label(value) };
    within_ends(multiples(low, spacing, max_intervals).map(tick))
}

pub fn along_bar(scale: &Scale) -> Vec<Tick> {
    let Scale { low, high, .. } = *scale;
    let decades = high.log10() - low.log10();
    if scale.is_logarithmic && decades >= 1.0 {
        let digits: &[f64] = if decades < 2.5 { &[1.0, 2.0, 5.0] } else { &[1.0] };
        let stride = round_spacing(decades / MAX_BAR_INTERVALS as f64).max(1.0);
        let powers = multiples(low.log10().floor(), stride, MAX_BAR_INTERVALS + 1)
            .map(|exponent| 10f64.powf(exponent));
        return within_ends(powers.flat_map(|power| {
            digits.iter().map(move |digit| Tick {
                fraction: scale.fraction(digit * power),
                label: label_number(digit * power, power, digit * power),
            })
        }));
    }
    let spacing = round_spacing(high / MAX_BAR_INTERVALS as f64 - low / MAX_BAR_INTERVALS as f64);
    let tick = |value| Tick {
        fraction: scale.fraction(value),
        label: label_number(value, spacing, low.abs().max(high.abs())),
    };
    within_ends(multiples(low, spacing, MAX_BAR_INTERVALS).map(tick))
}

fn within_ends(ticks: impl Iterator<Item = Tick>) -> Vec<Tick> {
    ticks.filter(|tick| (-TOLERANCE..=1.0 + TOLERANCE).contains(&tick.fraction)).collect()
}

/// The multiples of `spacing` from `low` on, over `intervals` of it.
fn multiples(low: f64, spacing: f64, intervals: usize) -> impl Iterator<Item = f64> {
    let first = (low / spacing - TOLERANCE).ceil();
    (0..=intervals).map(move |index| (first + index as f64) * spacing)
}

/// The least of 1, 2 or 5 times a power of ten that reaches `min_spacing`.
fn round_spacing(min_spacing: f64) -> f64 {
    let power = 10f64.powf(min_spacing.log10().floor());
    let mut spacings = [1.0, 2.0, 5.0, 10.0].into_iter().map(|digit| digit * power);
    spacings.find(|&spacing| spacing >= min_spacing).unwrap_or(min_spacing)
}

/// The power of ten of the last digit that tells ticks apart.
fn last_digit(spacing: f64) -> f64 {
    (spacing.log10() + TOLERANCE).floor()
}

fn decimals(spacing: f64) -> usize {
    (-last_digit(spacing)).clamp(0.0, 17.0) as usize
}

/// `magnitude` is that of the largest tick, and decides whether there is an exponent.
fn label_number(value: f64, spacing: f64, magnitude: f64) -> String {
    let exponent_decimals =
        (value.abs().log10() + TOLERANCE - last_digit(spacing)).min(17.0) as usize;
    match (magnitude.log10() + TOLERANCE).floor() {
        _ if value == 0.0 => "0".into(),
        -3.0..=5.0 => format!("{value:.*}", decimals(spacing)),
        _ => format!("{value:.exponent_decimals$e}"),
    }
}

fn label_degrees(value: f64, spacing: f64, [negative, positive]: [&str; 2]) -> String {
    if value.abs() < spacing / 1e3 {
        return "0°".into();
    }
    let letter = if value < 0.0 { negative } else { positive };
    format!("{:.*}°{letter}", decimals(spacing), value.abs())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::render::axis::Measure;

    fn labels(ticks: Vec<Tick>) -> String {
        ticks.into_iter().map(|tick| tick.label).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn ticks_are_round_and_tell_their_values_apart() {
        let linear = |low, high| labels(along_bar(&Scale { low, high, is_logarithmic: false }));
        assert_eq!(linear(271.3, 304.9), "280 290 300");
        assert_eq!(linear(-0.3, 0.3), "-0.3 -0.2 -0.1 0 0.1 0.2 0.3");
        assert_eq!(linear(0.0, 2.1e-5), "0 5e-6 1.0e-5 1.5e-5 2.0e-5");
        assert_eq!(linear(94_210.0, 101_300.0), "96000 98000 100000");
        assert!(!linear(f64::MIN, f64::MAX).is_empty());
    }

    #[test]
    fn logarithmic_ticks_are_at_powers_of_ten() {
        let logarithmic = |low, high| labels(along_bar(&Scale { low, high, is_logarithmic: true }));
        assert_eq!(logarithmic(0.008, 120.0), "0.01 0.1 1 10 100");
        assert_eq!(logarithmic(1.5, 60.0), "2 5 10 20 50");
        assert_eq!(logarithmic(1e-20, 1e-3), "1e-20 1e-15 1e-10 1e-5");
        assert_eq!(logarithmic(271.3, 304.9), "280 290 300");
    }

    #[test]
    fn degrees_name_their_hemisphere_and_indices_are_whole() {
        let along = |quantity, start, end| {
            let measure = Measure { quantity, ..Measure::index("a") };
            labels(along_axis(&Axis { measure, start, end }, 6))
        };
        assert_eq!(along(Quantity::Longitude, 0.0, 360.0), "0° 60°E 120°E 180° 120°W 60°W 0°");
        assert_eq!(along(Quantity::Longitude, 359.7, 360.25), "0.3°W 0.2°W 0.1°W 0° 0.1°E 0.2°E");
        assert_eq!(along(Quantity::Latitude, 90.0, -90.0), "90°S 60°S 30°S 0° 30°N 60°N 90°N");
        assert_eq!(along(Quantity::Index, -0.5, 2.5), "0 1 2");
    }
}
