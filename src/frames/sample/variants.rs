//! Splits a channel along the dimensions that are drawn as samples or made axes of a stack.
//!
//! A *variant* is the channel at one index of each such dimension. The members of an ensemble that each
//! have their own files count as one more dimension.

use super::plan::{IndexGrid, IndexedDimension};
use crate::{Channel, Dimension, Error, Result, Series};

/// The dimension of the members that have their own files.
pub(crate) const MEMBER_DIMENSION: &str = "member";

/// Whether any of these joined series has the channel's variable.
pub(crate) fn is_in_members(series: &Series, channel: &Channel, member_names: &[String]) -> bool {
    member_names
        .iter()
        .any(|name| series.variable(channel_in_member(channel, name).variable()).is_ok())
}

pub(crate) fn channel_in_member(channel: &Channel, member_name: &str) -> Channel {
    channel.of_variable(format!("{member_name}/{}", channel.variable()))
}

/// A channel of a stack, with the dimensions along which it can be split.
pub(super) struct SplittableChannel {
    /// The channel in each member's series, or else only the channel itself.
    pub members: Vec<Channel>,
    pub has_own_members: bool,
    dimensions: Vec<Dimension>,
}

impl SplittableChannel {
    /// `member_names` are names of joined series. `with_region` applies the common region.
    pub fn new(
        series: &Series,
        channel: &Channel,
        member_names: &[String],
        with_region: impl Fn(Channel) -> Result<Channel>,
    ) -> Result<Self> {
        let has_own_members = is_in_members(series, channel, member_names);
        let members = match has_own_members {
            true => member_names.iter().map(|name| channel_in_member(channel, name)).collect(),
            false => vec![channel.clone()],
        };
        let members: Vec<Channel> = members.into_iter().map(with_region).collect::<Result<_>>()?;
        Ok(Self { dimensions: series.dimensions(&members[0])?, members, has_own_members })
    }

    pub fn dimension(&self, name: &str) -> Option<&Dimension> {
        self.dimensions.iter().find(|dimension| dimension.name() == name)
    }

    fn has_members_as(&self, name: &str) -> bool {
        self.has_own_members && name == MEMBER_DIMENSION
    }

    /// The number of points along a dimension, if the channel has that dimension.
    pub fn len_along(&self, name: &str) -> Option<usize> {
        match self.has_members_as(name) {
            true => Some(self.members.len()),
            false => self.dimension(name).map(Dimension::len),
        }
    }

    pub fn varies_over(&self, grid: &IndexGrid) -> bool {
        grid.0.iter().any(|dimension| self.len_along(&dimension.name).is_some())
    }

    /// The variant at these indices. Dimensions that the channel lacks are ignored.
    pub fn variant<'a>(
        &self,
        indices: impl Iterator<Item = (&'a IndexedDimension, usize)>,
    ) -> Channel {
        let (members, others): (Vec<_>, Vec<_>) =
            indices.partition(|(dimension, _)| self.has_members_as(&dimension.name));
        let mut variant = self.members[members.first().map_or(0, |&(_, index)| index)].clone();
        for (IndexedDimension { name, .. }, index) in others {
            if let Some(dimension) = self.dimension(name) {
                variant = variant.pick(name, dimension.indices().nth(index));
            }
        }
        variant
    }
}

/// The named dimensions, which the channels that have them must agree on. `purpose` completes "to ...".
pub(super) fn index_grid<'a>(
    names: &[String],
    channels: impl Iterator<Item = &'a SplittableChannel> + Clone,
    purpose: &str,
) -> Result<IndexGrid> {
    let refuse = |fault: String| Err(Error::InvalidArgument(fault));
    let mut dimensions = Vec::new();
    for (position, name) in names.iter().enumerate() {
        let mut having =
            channels.clone().filter_map(|channel| Some((channel, channel.len_along(name)?)));
        let Some((first, len)) = having.next().filter(|&(_, len)| len > 0) else {
            return refuse(format!("no channel has points of a dimension {name:?} to {purpose}"));
        };
        if let Some((other, other_len)) = having.find(|&(_, other_len)| other_len != len) {
            let [first, other] = [first, other].map(|channel| channel.members[0].name());
            return refuse(format!(
                "{name} has {len} points in {first}, but {other_len} in {other}"
            ));
        }
        if names[..position].contains(name) {
            return refuse(format!("the dimension {name} is named twice"));
        }
        let lead_micros =
            first.dimension(name).filter(|_| !first.has_members_as(name)).map(lead_micros);
        let lead_micros = lead_micros.transpose()?.flatten().unwrap_or_else(|| vec![0; len]);
        dimensions.push(IndexedDimension { name: name.clone(), lead_micros });
    }
    Ok(IndexGrid(dimensions))
}

/// The values of a coordinate whose units are those of a duration.
pub(super) fn lead_micros(dimension: &Dimension) -> Result<Option<Vec<i128>>> {
    let Some(coordinate) = dimension.coordinate()? else { return Ok(None) };
    let Some(unit) = coordinate.micros_per_lead_unit() else { return Ok(None) };
    Ok(Some(
        coordinate
            .values()
            .iter()
            .map(|value| (value * unit as f64).round() as i64 as i128)
            .collect(),
    ))
}
