//! The steps that the options select.

use std::ops::Range;

use ncfeed::{FramesBuilder, Span};

/// The selected steps, in ascending order.
#[derive(Clone)]
pub enum SelectedSteps {
    /// Never expanded into a list, because a file may claim any number of steps.
    Strided {
        range: Range<usize>,
        stride: usize,
    },
    Listed(Vec<usize>),
}

impl SelectedSteps {
    pub fn count(&self) -> usize {
        match self {
            Self::Strided { range, stride } => range.len().div_ceil(*stride),
            Self::Listed(steps) => steps.len(),
        }
    }

    /// Only the first of the steps.
    pub fn first(self) -> Self {
        Self::Listed(match self {
            Self::Strided { range, .. } => range.take(1).collect(),
            Self::Listed(steps) => steps.into_iter().take(1).collect(),
        })
    }

    pub fn into_vec(self) -> Vec<usize> {
        match self {
            Self::Strided { range, stride } => range.step_by(stride).collect(),
            Self::Listed(steps) => steps,
        }
    }

    pub fn apply_to(self, builder: FramesBuilder) -> FramesBuilder {
        match self {
            Self::Strided { range, stride } => builder.steps(Span::from(range).step_by(stride)),
            Self::Listed(steps) => builder.step_list(steps),
        }
    }
}
