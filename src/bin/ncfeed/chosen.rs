//! The steps that the options select.

use std::iter::StepBy;
use std::ops::Range;

/// In ascending order.
pub enum Chosen {
    Even(StepBy<Range<usize>>),
    Listed(Vec<usize>),
}

impl Chosen {
    pub fn count(&self) -> usize {
        match self {
            Self::Even(steps) => steps.len(),
            Self::Listed(steps) => steps.len(),
        }
    }

    pub fn into_steps(self) -> Box<dyn Iterator<Item = usize>> {
        match self {
            Self::Even(steps) => Box::new(steps),
            Self::Listed(steps) => Box::new(steps.into_iter()),
        }
    }
}
