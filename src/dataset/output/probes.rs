//! Tells whether a variable that is linked to a channel is the same in all steps of an output.

use crate::Result;
use crate::dataset::cf::has_time_units;
use crate::dataset::select::{GeometryVariable, ResolvedChannel};

/// Floats agree if they differ by no more than this share of the largest, as they do after rounding to `f32`.
const ROUNDING: f64 = 4.0 * f32::EPSILON as f64;

/// The steps at which linked variables are compared: the first, the second, the middle one and the last.
/// Reading a 2-D latitude from every file could take longer than reading the channel.
#[derive(Clone, Copy)]
pub(crate) struct ProbeSteps([usize; 4]);

impl ProbeSteps {
    /// `steps` must not be empty.
    pub fn of(steps: &[usize]) -> Self {
        let last = steps.len() - 1;
        Self([0, last.min(1), steps.len() / 2, last].map(|position| steps[position]))
    }

    /// Those of both outputs together.
    pub fn merge(self, other: Self) -> Self {
        let mut steps = [self.0, other.0].concat();
        steps.sort_unstable();
        steps.dedup();
        Self::of(&steps)
    }

    pub fn first(self) -> usize {
        self.0[0]
    }

    pub fn last(self) -> usize {
        self.0[3]
    }

    /// Whether the other steps have the values that `source` has at the first.
    pub fn agree_on(self, channel: &ResolvedChannel, source: &GeometryVariable) -> Result<bool> {
        let stored = source.variable();
        let is_time = has_time_units(stored);
        // The series has compared the coordinates of the frame's dimensions, but for times.
        let is_compared = stored.is_coordinate() && !is_time && !source.has_steps();
        if channel.is_static || is_compared || stored.dtype.is_none() {
            return Ok(true);
        }
        // The steps of one file share a variable that lacks their dimension.
        let mut steps = self.0.to_vec();
        steps.dedup_by_key(|&mut step| {
            let place = channel.steps.locate(step);
            place.map(|(file, index)| (file, if source.has_steps() { index } else { 0 }))
        });
        if steps.len() == 1 {
            return Ok(true);
        }
        let values = source.values()?;
        let is_rounded = !is_time && stored.dtype.is_some_and(|dtype| dtype.is_float());
        let finite = values.iter().filter(|value| value.is_finite());
        let largest = finite.fold(0.0, |largest, value| value.abs().max(largest));
        let tolerance = if is_rounded { ROUNDING * largest } else { 0.0 };
        let is_close =
            |(a, b): (&f64, f64)| *a == b || (a - b).abs() <= tolerance || a.is_nan() && b.is_nan();
        for geometry in steps[1..].iter().filter_map(|&step| channel.geometry(step)) {
            let agrees = match geometry.variable(&format!("/{}", source.name())) {
                Ok(other) => {
                    other.variable().text("units") == stored.text("units")
                        && other.shape() == source.shape()
                        && other.variable().dtype.is_some()
                        && values.iter().zip(other.values()?).all(is_close)
                }
                // Some models write their grid into the first file alone.
                Err(_) => !source.has_steps(),
            };
            if !agrees {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
