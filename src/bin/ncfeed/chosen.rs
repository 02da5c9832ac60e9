//! The steps that the options select.

use std::ops::Range;

use ncfeed::{FramesBuilder, Span};

/// In ascending order.
pub enum Chosen {
    /// With a stride. It is never listed, because a file may claim any number of steps.
    Even(Range<usize>, usize),
    Listed(Vec<usize>),
}

impl Chosen {
    pub fn count(&self) -> usize {
        match self {
            Self::Even(steps, stride) => steps.len().div_ceil(*stride),
            Self::Listed(steps) => steps.len(),
        }
    }

    pub fn first(self) -> Self {
        Self::Listed(match self {
            Self::Even(steps, _) => steps.take(1).collect(),
            Self::Listed(steps) => steps.into_iter().take(1).collect(),
        })
    }

    pub fn given_to(self, builder: FramesBuilder) -> FramesBuilder {
        match self {
            Self::Even(steps, stride) => builder.steps(Span::from(steps).step_by(stride)),
            Self::Listed(steps) => builder.step_list(steps),
        }
    }
}
