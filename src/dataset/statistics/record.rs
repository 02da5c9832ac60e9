//! What [`Statistics`] hold, and the methods that read it.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::levels::LevelDimension;
use super::moments::PlaneSummary;
use crate::dataset::cf::Offset;
use crate::decode::Transform;

/// How much each point of the grid counts in a mean and a standard deviation.
///
/// The text `area` converts into [`Self::Area`], and any other into [`Self::Variable`].
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Weights {
    /// The area of each cell: from the variable that `cell_measures` names, or else from the bounds of the
    /// coordinates, or else from the cosine of the latitude.
    Area,
    /// The values of a static variable on the same grid, such as `areacella`. A missing one counts as 0.
    Variable(String),
}

impl From<&str> for Weights {
    fn from(name: &str) -> Self {
        if name == "area" { Self::Area } else { Self::Variable(name.into()) }
    }
}

impl fmt::Display for Weights {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Area => f.write_str("area"),
            // With the slash, the text converts back into a variable.
            Self::Variable(name) if name == "area" => f.write_str("/area"),
            Self::Variable(name) => f.write_str(name),
        }
    }
}

/// The mean, standard deviation, extremes and missing count of each *plane*: each level of each
/// channel, in the order of a [`Batch`](crate::Batch). Clones share their numbers.
///
/// [`FramesBuilder::statistics`](crate::FramesBuilder::statistics) computes them, and
/// [`Channel::normalise_by`](crate::Channel::normalise_by) uses them. A plane that had no value has NaN
/// for all but its missing count.
#[derive(Clone, PartialEq)]
pub struct Statistics(pub(super) Arc<StatisticsData>);

#[derive(Clone, PartialEq)]
pub(crate) struct StatisticsData {
    pub channels: Vec<ChannelEntry>,
    /// The planes of the first channel, then of the second, and so on. Each channel has at least one.
    pub planes: Vec<PlaneSummary>,
    pub weights: Option<Weights>,
    pub tendency: Option<Offset>,
    pub step_count: u64,
}

/// What one channel's planes are of.
#[derive(Clone, PartialEq)]
pub(crate) struct ChannelEntry {
    pub name: String,
    pub transform: Transform,
    /// The dimensions before the grid. The planes are in their C order.
    pub levels: Vec<LevelDimension>,
}

impl ChannelEntry {
    pub fn plane_count(&self) -> usize {
        self.levels.iter().map(LevelDimension::len).fold(1, usize::saturating_mul)
    }

    fn labels(&self) -> Vec<String> {
        let mut labels = vec![self.name.clone()];
        for dimension in &self.levels {
            let within = |outer: String| {
                (0..dimension.len()).map(move |point| format!("{outer} {}", dimension.label(point)))
            };
            labels = labels.into_iter().flat_map(within).collect();
        }
        labels
    }
}

impl Statistics {
    pub(crate) fn new(mut data: StatisticsData) -> Self {
        data.planes.iter_mut().for_each(|plane| *plane = plane.with_plain_nans());
        Self(Arc::new(data))
    }

    /// The mean of each plane.
    pub fn mean(&self) -> Vec<f64> {
        self.of_planes(|plane| plane.values.mean())
    }

    /// The standard deviation of each plane, of the population: the divisor is the sum of the weights.
    pub fn std(&self) -> Vec<f64> {
        self.of_planes(|plane| plane.values.std())
    }

    /// The least value of each plane, whatever its weight.
    pub fn min(&self) -> Vec<f64> {
        self.of_planes(|plane| plane.extremes()[0])
    }

    /// The greatest value of each plane, whatever its weight.
    pub fn max(&self) -> Vec<f64> {
        self.of_planes(|plane| plane.extremes()[1])
    }

    /// How many values of each plane are missing, over all steps.
    pub fn missing(&self) -> Vec<u64> {
        self.of_planes(|plane| plane.missing)
    }

    /// The standard deviation of `x(t + offset) - x(t)` in each plane, if a tendency was asked for.
    pub fn tendency_std(&self) -> Option<Vec<f64>> {
        self.0.tendency.map(|_| self.of_planes(|plane| plane.tendency.std()))
    }

    /// Each channel's name, and its range of the planes.
    pub fn channels(&self) -> impl ExactSizeIterator<Item = (&str, Range<usize>)> {
        let mut end = 0;
        self.0.channels.iter().map(move |channel| {
            let start = end;
            end += channel.plane_count();
            (&*channel.name, start..end)
        })
    }

    /// A name for each plane, such as `T lev=500`.
    pub fn labels(&self) -> Vec<String> {
        self.0.channels.iter().flat_map(ChannelEntry::labels).collect()
    }

    /// The number of steps that were counted.
    pub fn step_count(&self) -> u64 {
        self.0.step_count
    }

    /// The weights of the means and the standard deviations.
    pub fn weights(&self) -> Option<&Weights> {
        self.0.weights.as_ref()
    }

    /// The offset of the tendency.
    pub fn tendency(&self) -> Option<Offset> {
        self.0.tendency
    }

    /// A channel's entry and planes. The error is the end of a sentence about that channel.
    pub(in crate::dataset) fn find(
        &self,
        name: &str,
    ) -> Result<(&ChannelEntry, &[PlaneSummary]), String> {
        let mut entries = self.0.channels.iter().zip(self.channels());
        let found = entries.find(|(entry, _)| entry.name == name);
        found.map(|(entry, (_, planes))| (entry, &self.0.planes[planes])).ok_or_else(|| {
            format!("the statistics have no such channel; they have: {}", self.channel_names())
        })
    }

    pub(super) fn channel_names(&self) -> String {
        self.channels().map(|(name, _)| name).collect::<Vec<_>>().join(", ")
    }

    pub(super) fn of_planes<T>(&self, value: impl Fn(&PlaneSummary) -> T) -> Vec<T> {
        self.0.planes.iter().map(value).collect()
    }
}

impl fmt::Debug for Statistics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Statistics({} over {} steps)", self.channel_names(), self.step_count())
    }
}
