//! Merges the means of two parts of a series.

use std::collections::BTreeMap;

use super::groups::Group;
use super::record::{ChannelMeans, Means, PointWeights};
use crate::{Dimension, Error, Result};

impl Means {
    /// The means of both parts together, such as two shards or two periods of one series. They equal those
    /// of the whole within rounding. Steps that are in both count twice.
    pub fn merge(&self, other: &Self) -> Result<Self> {
        if let Some(difference) = self.difference(other)? {
            let fault = format!("the means cannot be merged: they differ in {difference}");
            return Err(Error::InvalidArgument(fault));
        }
        // By key, each part that has the group, and the group's position there.
        let mut sources: BTreeMap<i64, Vec<(&Self, usize)>> = BTreeMap::new();
        for part in [self, other] {
            for (position, group) in part.groups.iter().enumerate() {
                sources.entry(group.key).or_default().push((part, position));
            }
        }
        let mut channels = Vec::new();
        for (channel, own) in self.channels.iter().enumerate() {
            let mut merged = ChannelMeans::new(&own.channel, own.ndim, sources.len())?;
            for (group, parts) in sources.values().enumerate() {
                let parts =
                    parts.iter().map(|&(part, position)| (&part.channels[channel], position));
                let weights = sum_parts(parts, merged.group_mut(group));
                merged.divide(group, weights);
            }
            channels.push(merged);
        }
        let merge_group = |parts: &Vec<(&Self, usize)>| {
            parts.iter().map(|&(part, position)| part.groups[position]).reduce(Group::merge)
        };
        Ok(Self {
            grouping: self.grouping,
            weights: self.weights.clone(),
            has_time_bounds: self.has_time_bounds,
            lead: self.lead.clone(),
            probes: self.probes.merge(other.probes),
            groups: sources.values().filter_map(merge_group).collect(),
            channels,
        })
    }

    fn difference(&self, other: &Self) -> Result<Option<String>> {
        let options = [
            (self.grouping != other.grouping, "their grouping"),
            (self.weights != other.weights, "their weights"),
            (self.has_time_bounds != other.has_time_bounds, "having time bounds"),
            (!self.channels().eq(other.channels()), "their channels"),
        ];
        if let Some((_, difference)) = options.into_iter().find(|(differs, _)| *differs) {
            return Ok(Some(difference.into()));
        }
        for (own, other) in self.channels.iter().zip(&other.channels) {
            let points = |means: &ChannelMeans| -> Result<Vec<_>> {
                means.channel.dimensions(0).iter().map(Dimension::as_levels).collect()
            };
            let (own_points, other_points) = (points(own)?, points(other)?);
            let is_same_region = own_points.len() == other_points.len()
                && own_points.iter().zip(&other_points).all(|(own, other)| own.is_same(other));
            if !is_same_region || own.channel.transform() != other.channel.transform() {
                return Ok(Some(format!("the region or the transform of {}", own.channel.name)));
            }
        }
        Ok(None)
    }
}

/// Adds the weighted means of one group of each part to `sums`, and returns the sums of the weights.
fn sum_parts<'a>(
    parts: impl Iterator<Item = (&'a ChannelMeans, usize)>,
    sums: &mut [f64],
) -> PointWeights {
    let mut weights = vec![0.0; sums.len()];
    for (part, group) in parts {
        for (point, mean) in part.group(group).iter().enumerate() {
            let weight = part.weights[group].at(point);
            sums[point] += if weight > 0.0 { weight * mean } else { 0.0 };
            weights[point] += weight;
        }
    }
    PointWeights::Each(weights)
}
