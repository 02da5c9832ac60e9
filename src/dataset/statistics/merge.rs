//! Merges the statistics of two parts of the same data, or those of the members of an ensemble.

use super::levels::LevelDimension;
use super::moments::PlaneSummary;
use super::record::{ChannelEntry, Statistics, StatisticsData};
use crate::decode::Transform;
use crate::{Error, Result};

impl Statistics {
    /// The statistics of both parts together, such as two shards or two periods. Steps that are in both
    /// count twice. The parts must agree in their channels, levels, transforms, weights and tendency.
    pub fn merge(&self, other: &Self) -> Result<Self> {
        if let Some(difference) = self.difference(other) {
            let fault = format!("the statistics cannot be merged: they differ in {difference}");
            return Err(Error::InvalidArgument(fault));
        }
        let mut merged = StatisticsData::clone(&self.0);
        for (plane, &other) in merged.planes.iter_mut().zip(&other.0.planes) {
            *plane = plane.merge(other);
        }
        merged.step_count = merged.step_count.saturating_add(other.step_count());
        Ok(Self::new(merged))
    }

    /// Merges the planes that differ only along a dimension. `None` if no channel has its planes by that one.
    pub(crate) fn pooled_over(&self, dimension: &str) -> Option<Self> {
        let mut pooled = StatisticsData { planes: Vec::new(), ..StatisticsData::clone(&self.0) };
        let mut rest = &self.0.planes[..];
        for entry in &mut pooled.channels {
            let planes = rest.split_off(..entry.plane_count())?;
            let Some(axis) = entry.levels.iter().position(|levels| levels.name == dimension) else {
                pooled.planes.extend(planes);
                continue;
            };
            let len = entry.levels.remove(axis).len();
            let inner_len: usize = entry.levels[axis..].iter().map(LevelDimension::len).product();
            for outer in planes.chunks(len * inner_len) {
                let along = |inner: usize| outer[inner..].iter().step_by(inner_len).copied();
                pooled.planes.extend(
                    (0..inner_len).filter_map(|inner| along(inner).reduce(PlaneSummary::merge)),
                );
            }
        }
        (pooled.channels != self.0.channels).then(|| Self::new(pooled))
    }

    fn difference(&self, other: &Self) -> Option<String> {
        if !self.channels().map(|(name, _)| name).eq(other.channels().map(|(name, _)| name)) {
            return Some(contrast("their channels", [self, other].map(Self::channel_names)));
        }
        if self.weights() != other.weights() {
            return Some(contrast("their weights", [self.weights(), other.weights()].map(or_none)));
        }
        if self.tendency() != other.tendency() {
            let offsets = [self.tendency(), other.tendency()].map(or_none);
            return Some(contrast("their tendency", offsets));
        }
        let mut channels = self.0.channels.iter().zip(&other.0.channels);
        channels.find_map(|(channel, other)| channel_difference(channel, other))
    }
}

fn channel_difference(channel: &ChannelEntry, other: &ChannelEntry) -> Option<String> {
    let name = &channel.name;
    if channel.transform != other.transform {
        let transforms = [channel.transform, other.transform].map(describe_transform);
        return Some(contrast(&format!("the transform of {name}"), transforms));
    }
    let has_same_levels = channel.levels.len() == other.levels.len()
        && channel.levels.iter().zip(&other.levels).all(|(levels, other)| levels.is_same(other));
    let describe = |entry: &ChannelEntry| {
        let dimensions = entry.levels.iter().map(LevelDimension::describe);
        or_none(dimensions.reduce(|outer, inner| format!("{outer} by {inner}")))
    };
    (!has_same_levels)
        .then(|| contrast(&format!("the levels of {name}"), [channel, other].map(describe)))
}

fn describe_transform(Transform { low, high, takes_log1p }: Transform) -> String {
    format!("a clamp from {low} to {high}, {} log1p", if takes_log1p { "then" } else { "no" })
}

fn contrast(what: &str, [first, second]: [String; 2]) -> String {
    format!("{what}, ({first}) and ({second})")
}

fn or_none(value: Option<impl ToString>) -> String {
    value.map_or("none".into(), |value| value.to_string())
}
