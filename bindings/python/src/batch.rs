//! What Python is told of a stack, and of the samples in one of its batches.

use std::borrow::Cow;

use ncfeed::BatchInfo;
use pyo3::prelude::*;

use crate::series::{Dimension, Steps};

/// The argument of the Python class `StackLayout`.
#[derive(IntoPyObject)]
pub struct StackDescription {
    name: String,
    /// Of a full batch.
    shape: Vec<usize>,
    dtype: String,
    axes: Vec<String>,
    /// The name, the first plane and the end of each channel.
    channels: Vec<(String, usize, usize)>,
    grid: Vec<Dimension>,
    steps: Steps,
}

impl StackDescription {
    pub fn new(info: &BatchInfo, capacity: usize) -> ncfeed::Result<Self> {
        Ok(Self {
            name: info.name().into(),
            shape: [&[capacity], &info.shape()[1..]].concat(),
            dtype: info.dtype().to_string(),
            axes: info.axes().map(Into::into).collect(),
            channels: info
                .channels()
                .map(|(name, planes)| (name.into(), planes.start, planes.end))
                .collect(),
            grid: Dimension::all(info.grid())?,
            steps: Steps(info.series_steps().clone()),
        })
    }
}

#[derive(IntoPyObject)]
pub struct BatchSamples {
    /// The steps of one sample after another, as the bytes of `int64`s. A list would take longer to
    /// convert than a batch of small frames takes to assemble.
    steps: Cow<'static, [u8]>,
    origins: Vec<(String, Vec<usize>)>,
    epoch: u64,
}

impl BatchSamples {
    pub fn new(info: &BatchInfo) -> Self {
        let steps: Vec<u8> = info.steps().flatten().flat_map(|step| step.to_ne_bytes()).collect();
        Self {
            steps: steps.into(),
            origins: info
                .origins()
                .into_iter()
                .map(|(name, indices)| (name.into(), indices))
                .collect(),
            epoch: info.epoch(),
        }
    }
}
