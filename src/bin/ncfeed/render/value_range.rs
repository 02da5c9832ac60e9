//! Chooses the values at the ends of the colour bar.

use std::ops::RangeInclusive;

use ncfeed::Frames;

use super::colours::Scale;
use super::refusal::Refusal;
use super::values::{Values, quantile};
use crate::error::CommandError;
use crate::progress;
use crate::syntax::parse_range;

/// Percentiles are exact up to this many values, and beyond it come from a random sample of this size.
const SAMPLE_LEN: usize = 1 << 22;

#[derive(clap::Args)]
pub struct RangeOptions {
    /// The values at the ends of the colour bar [default: the minimum and maximum of all frames]
    #[arg(long, value_name = "LOW:HIGH", value_parser = parse_range, allow_hyphen_values = true)]
    range: Option<RangeInclusive<f64>>,

    /// End the colour bar at these percentiles of all frames, such as 2:98
    #[arg(long, value_name = "LOW:HIGH", value_parser = parse_percentiles, conflicts_with = "range")]
    percentiles: Option<RangeInclusive<f64>>,

    /// Widen the colour bar until this value is in its middle, such as 0 for anomalies
    #[arg(long, alias = "center", value_name = "VALUE", allow_hyphen_values = true)]
    centre: Option<f64>,

    /// Space the colours logarithmically; values of 0 and less get the lowest colour
    #[arg(long)]
    log: bool,
}

fn parse_percentiles(text: &str) -> Result<RangeInclusive<f64>, &'static str> {
    let range =
        parse_range(text).ok().filter(|range| *range.start() >= 0.0 && *range.end() <= 100.0);
    range.ok_or("expected LOW:HIGH between 0 and 100, such as 2:98")
}

impl RangeOptions {
    pub fn is_centred(&self) -> bool {
        self.centre.is_some()
    }

    pub fn check(&self) -> Result<(), CommandError> {
        let mut given = self.range.iter().map(|range| *range.start()).chain(self.centre);
        if self.centre.is_some_and(|centre| !centre.is_finite()) {
            Err(CommandError::Usage("--centre must be finite".into()))
        } else if self.log && given.any(|value| value <= 0.0) {
            Err(CommandError::Usage("with --log, --range and --centre must be above 0".into()))
        } else {
            Ok(())
        }
    }

    /// Unless the range is given, this plays `frames` and rewinds them.
    pub fn scale(&self, frames: &mut Frames) -> Result<Scale, Refusal> {
        let range = self.range.clone().map_or_else(|| self.measure(frames), Ok)?;
        let (mut low, mut high) = range.into_inner();
        match self.centre {
            Some(centre) if self.log => {
                let factor = (high / centre).max(centre / low);
                (low, high) = (centre / factor, centre * factor);
            }
            Some(centre) => {
                let distance = (high - centre).max(centre - low);
                (low, high) = (centre - distance, centre + distance);
            }
            None => {}
        }
        if low == high {
            // A constant field is drawn in the middle colour.
            let margin = if low == 0.0 { 1.0 } else { low.abs() / 100.0 };
            (low, high) = (low - margin, high + margin);
        }
        let least = if self.log { f64::MIN_POSITIVE } else { f64::MIN };
        Ok(Scale { low: low.max(least), high: high.min(f64::MAX), is_logarithmic: self.log })
    }

    /// The range of the values that the scale can show.
    fn measure(&self, frames: &mut Frames) -> Result<RangeInclusive<f64>, Refusal> {
        let mut min = f64::INFINITY;
        let mut max = f64::NEG_INFINITY;
        let mut has_value = false;
        let mut sample = Sample::new();
        for window in progress::bar(frames.epoch_len()).wrap_iter(&mut *frames) {
            for field in window?[0].fields() {
                Values::of(&field)?.for_each(|value| {
                    has_value |= !value.is_nan();
                    if value.is_finite() && (!self.log || value > 0.0) {
                        min = min.min(value);
                        max = max.max(value);
                        if self.percentiles.is_some() {
                            sample.add(value);
                        }
                    }
                });
            }
        }
        frames.set_epoch(1)?;

        if min > max {
            if !has_value {
                log::warn!("every value is missing");
            } else if self.log {
                return Err(Refusal::NotDrawable("--log needs a finite value above 0".into()));
            }
            let value = self.centre.unwrap_or(f64::from(self.log));
            return Ok(value..=value);
        }
        let Some(percentiles) = &self.percentiles else { return Ok(min..=max) };
        let mut value_at = |percent: f64| match percent {
            0.0 => min,
            100.0 => max,
            _ => quantile(&mut sample.values, percent / 100.0).unwrap_or(min),
        };
        let low = value_at(*percentiles.start());
        let high = value_at(*percentiles.end());
        if low == high && min < max {
            log::warn!("both percentiles are {low}, so the colours cover all values instead");
            return Ok(min..=max);
        }
        Ok(low..=high)
    }
}

/// A reservoir sample, which is the same in every run.
struct Sample {
    values: Vec<f64>,
    seen: usize,
    random: fastrand::Rng,
}

impl Sample {
    fn new() -> Self {
        Self { values: Vec::new(), seen: 0, random: fastrand::Rng::with_seed(0) }
    }

    fn add(&mut self, value: f64) {
        self.seen += 1;
        if self.values.len() < SAMPLE_LEN {
            self.values.push(value);
        } else if let Some(kept) = self.values.get_mut(self.random.usize(..self.seen)) {
            *kept = value;
        }
    }
}
