//! [`Stack`] and [`Forcing`]: the caller's description of one array of a sample.

use crate::util::names::named;
use crate::{Channel, Offset, Output, Statistics};

/// A channel that is computed on the device, from a frame's time and the latitude and longitude of its
/// points.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Forcing {
    /// The cosine of the sun's zenith angle, without refraction. It is negative at night.
    CosZenith,
    /// The sine of the local mean solar time, as an angle that is 0 at midnight.
    SinTimeOfDay,
    /// The cosine of that angle.
    CosTimeOfDay,
    /// The sine of the time of year, as an angle that is 0 at the start of 1 January.
    SinTimeOfYear,
    /// The cosine of that angle.
    CosTimeOfYear,
    /// The sine of the latitude.
    SinLatitude,
    /// The cosine of the latitude.
    CosLatitude,
    /// The sine of the longitude.
    SinLongitude,
    /// The cosine of the longitude.
    CosLongitude,
}

named!(Forcing, "forcing":
    CosZenith = "cos_zenith",
    SinTimeOfDay = "sin_time_of_day",
    CosTimeOfDay = "cos_time_of_day",
    SinTimeOfYear = "sin_time_of_year",
    CosTimeOfYear = "cos_time_of_year",
    SinLatitude = "sin_latitude",
    CosLatitude = "cos_latitude",
    SinLongitude = "sin_longitude",
    CosLongitude = "cos_longitude"
);

#[derive(Debug, Clone)]
pub(super) enum StackEntry {
    Variable(Box<Channel>),
    Forcing(Forcing),
}

/// One array of each sample, of shape `[window, channel, ...grid]`: some channels on one grid, at some
/// offsets from the sample's step. [`FramesBuilder::samples`](crate::FramesBuilder::samples) takes them.
///
/// ```
/// use ncfeed::{Forcing, Offset, Stack};
///
/// let inputs = Stack::new(["U", "V"])
///     .forcing(Forcing::CosZenith)
///     .window([Offset::hours(-6), Offset::hours(0)])
///     .sentinel(0.0);
/// let targets = Stack::new(["U", "V"]).window([Offset::hours(6)]);
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Stack {
    pub(super) entries: Vec<StackEntry>,
    pub(super) offsets: Vec<Offset>,
    pub(super) holds_last_value: bool,
    /// The dimensions that come between the batch and the window.
    pub(super) axes: Vec<String>,
    pub(super) output: Option<Output>,
    pub(super) sentinel: Option<f64>,
    pub(super) statistics: Option<Statistics>,
}

/// A stack with no channel so far.
impl Default for Stack {
    fn default() -> Self {
        Self {
            entries: Vec::new(),
            offsets: vec![Offset::Steps(0)],
            holds_last_value: false,
            axes: Vec::new(),
            output: None,
            sentinel: None,
            statistics: None,
        }
    }
}

impl Stack {
    /// Names of variables, or [`Channel`]s, at the sample's own step.
    pub fn new(channels: impl IntoIterator<Item = impl Into<Channel>>) -> Self {
        channels.into_iter().fold(Self::default(), Self::channel)
    }

    /// Adds a variable after the channels so far. One that has no dimension, or only one of the grid's
    /// two, is repeated over the grid.
    pub fn channel(mut self, channel: impl Into<Channel>) -> Self {
        self.entries.push(StackEntry::Variable(Box::new(channel.into())));
        self
    }

    /// Adds a forcing after the channels so far. It is never normalised. A stack with no grid of its own
    /// has that of the first stack that has one.
    pub fn forcing(mut self, forcing: Forcing) -> Self {
        self.entries.push(StackEntry::Forcing(forcing));
        self
    }

    /// The offset of each frame from the sample's step. A sample exists only where all its frames do.
    pub fn window(self, offsets: impl IntoIterator<Item = impl Into<Offset>>) -> Self {
        Self { offsets: offsets.into_iter().map(Into::into).collect(), ..self }
    }

    /// Whether a variable with other steps than the sample's gives its last value at or before each time,
    /// as a daily series does beside a 6-hourly one. A value does not last through a gap.
    pub fn hold(self, holds_last_value: bool) -> Self {
        Self { holds_last_value, ..self }
    }

    /// Makes a dimension, such as an ensemble's members or a forecast's lead times, an axis of the array:
    /// `[dimension, window, channel, ...grid]`. Channels that lack the dimension are repeated along it.
    pub fn axis(mut self, dimension: impl Into<String>) -> Self {
        self.axes.push(dimension.into());
        self
    }

    /// [`Channel::normalise_by`], for each variable that has no normalisation of its own.
    pub fn normalise_by(self, statistics: &Statistics) -> Self {
        Self { statistics: Some(statistics.clone()), ..self }
    }

    /// The type of the array, in place of [`FramesBuilder::output`](crate::FramesBuilder::output).
    pub fn output(self, output: Output) -> Self {
        Self { output: Some(output), ..self }
    }

    /// What missing values become, in place of [`FramesBuilder::sentinel`](crate::FramesBuilder::sentinel).
    pub fn sentinel(self, value: f64) -> Self {
        Self { sentinel: Some(value), ..self }
    }

    /// The channels that are no forcings, with the stack's normalisation.
    pub(super) fn variables(&self) -> impl Iterator<Item = Channel> {
        self.entries.iter().filter_map(|entry| {
            let StackEntry::Variable(channel) = entry else { return None };
            let channel = Channel::clone(channel);
            Some(match &self.statistics {
                Some(statistics) if !channel.is_normalised() => channel.normalise_by(statistics),
                _ => channel,
            })
        })
    }
}
