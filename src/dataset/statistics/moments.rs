//! What is accumulated of some values, and how two such summaries merge.

use bytemuck::{Pod, Zeroable};

/// The weighted mean and spread of some values: `Moments` in kernels/statistics.cuh.
#[derive(Debug, Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Moments {
    /// The sum of the weights.
    pub weight: f64,
    /// 0 if there is no value.
    pub centre: f64,
    /// The weighted sum of the squared distances from `centre`.
    pub squares: f64,
}

impl Moments {
    pub const EMPTY: Self = Self { weight: 0.0, centre: 0.0, squares: 0.0 };

    pub fn is_empty(&self) -> bool {
        self.weight == 0.0
    }

    /// NaN if there is no value, or one is infinite.
    pub fn mean(&self) -> f64 {
        if self.is_empty() || !self.centre.is_finite() { f64::NAN } else { self.centre }
    }

    /// The population's standard deviation. NaN where the mean is.
    pub fn std(&self) -> f64 {
        if self.mean().is_nan() { f64::NAN } else { (self.squares / self.weight).sqrt() }
    }

    /// Chan's update, which subtracts no two large sums.
    #[inline]
    pub fn merge(self, other: Self) -> Self {
        if self.is_empty() || other.is_empty() {
            return if self.is_empty() { other } else { self };
        }
        let weight = self.weight + other.weight;
        let distance = other.centre - self.centre;
        let shift = distance * (other.weight / weight);
        let squares = self.squares + other.squares + distance * shift * self.weight;
        Self { weight, centre: self.centre + shift, squares }
    }

    /// Back ends differ in the bits of the NaNs that infinite values lead to, so those are replaced.
    fn with_plain_nans(self) -> Self {
        let plain = |value: f64| if value.is_finite() { value } else { f64::NAN };
        Self { centre: plain(self.centre), squares: plain(self.squares), ..self }
    }
}

/// The statistics of one plane, or of part of it: `PlaneSummary` in kernels/statistics.cuh.
#[derive(Debug, Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct PlaneSummary {
    pub values: Moments,
    pub tendency: Moments,
    pub min: f64,
    pub max: f64,
    pub missing: u64,
}

impl PlaneSummary {
    pub const EMPTY: Self = Self {
        values: Moments::EMPTY,
        tendency: Moments::EMPTY,
        min: f64::INFINITY,
        max: f64::NEG_INFINITY,
        missing: 0,
    };

    #[inline]
    pub fn merge(self, other: Self) -> Self {
        Self {
            values: self.values.merge(other.values),
            tendency: self.tendency.merge(other.tendency),
            min: if other.min < self.min { other.min } else { self.min },
            max: if other.max > self.max { other.max } else { self.max },
            missing: self.missing.saturating_add(other.missing),
        }
    }

    /// The summary of a static plane, had it been in each of `steps` frames and `pairs` pairs.
    pub fn repeated(self, steps: usize, pairs: usize) -> Self {
        if steps == 0 {
            return Self::EMPTY;
        }
        let Moments { weight, centre, squares } = self.values;
        Self {
            values: Moments {
                weight: weight * steps as f64,
                centre,
                squares: squares * steps as f64,
            },
            tendency: Moments { weight: weight * pairs as f64, ..Moments::EMPTY },
            missing: self.missing * steps as u64,
            ..self
        }
    }

    /// The least and the greatest value, which are NaN if all are missing.
    pub(super) fn extremes(&self) -> [f64; 2] {
        if self.min <= self.max { [self.min, self.max] } else { [f64::NAN; 2] }
    }

    pub(super) fn with_plain_nans(self) -> Self {
        let values = self.values.with_plain_nans();
        Self { values, tendency: self.tendency.with_plain_nans(), ..self }
    }
}
