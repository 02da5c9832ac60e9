//! The pass for `Series.mean`, and its results as plain fields.

use ncfeed::{Grouping, Means};
use pyo3::prelude::*;

use crate::errors::Result;
use crate::frames::EngineArguments;
use crate::geometry::Geometry;
use crate::series::{Dimension, Series, Steps};
use crate::values::Values;
use crate::{device, options, wait};

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct MeanOptions {
    by: String,
    weights: Option<String>,
    time_bounds: bool,
    /// Whether the counts are wanted, which merging needs.
    counts: bool,
}

#[derive(IntoPyObject)]
pub struct MeanFields {
    keys: Vec<i64>,
    labels: Vec<String>,
    steps: Steps,
    channels: Vec<ChannelFields>,
    /// By channel.
    values: Vec<Values>,
}

#[derive(IntoPyObject)]
struct ChannelFields {
    dimensions: Vec<Dimension>,
    geometry: Option<Geometry>,
    changing_coordinates: Vec<String>,
    cell_methods: String,
    counts: Option<Values>,
}

/// Makes one pass over frames, which Ctrl-C stops.
#[pyfunction]
pub fn compute_means(
    series: &Series,
    arguments: EngineArguments<'_>,
    options: MeanOptions,
) -> Result<MeanFields> {
    let (channels, device, keywords) = arguments;
    let frames = options::frames(&series.0, &channels, &keywords)?;
    let grouping: Grouping = options.by.parse()?;
    wait::on_helper_thread(keywords.py(), move |is_abandoned| {
        let mut builder = frames.device(device::open(&device)?).mean();
        builder = builder.by(grouping).time_bounds(options.time_bounds);
        if let Some(weights) = &options.weights {
            builder = builder.weights(weights.as_str());
        }
        let means = builder.cancel_on(is_abandoned).compute()?;
        let channels = means.channels().map(|name| describe_channel(&means, name, options.counts));
        Ok(MeanFields {
            channels: channels.collect::<ncfeed::Result<_>>()?,
            keys: means.keys(),
            labels: means.keys().into_iter().map(|key| grouping.label(key)).collect(),
            steps: Steps(means.steps().clone()),
            values: means.into_values().into_iter().map(Values::from).collect(),
        })
    })
}

fn describe_channel(means: &Means, name: &str, with_counts: bool) -> ncfeed::Result<ChannelFields> {
    Ok(ChannelFields {
        dimensions: Dimension::all(&means.dimensions(name)?)?,
        geometry: means.geometry(name)?.map(Geometry),
        changing_coordinates: means.changing_coordinates(name)?,
        cell_methods: means.cell_methods(name, "time")?,
        counts: with_counts.then(|| means.counts(name)).transpose()?.map(Values::from),
    })
}
