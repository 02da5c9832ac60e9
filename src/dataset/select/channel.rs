//! The caller's description of a channel: a variable, a region and a normalisation.

use super::station::Station;
use crate::dataset::statistics::Statistics;
use crate::decode::Transform;
use crate::{Output, Span};

/// A variable with its own region and normalisation. A plain name converts into a channel.
///
/// A dimension has one selection, so a later selection replaces an earlier one. Only chunks that
/// touch the region are read.
///
/// ```
/// use ncfeed::Channel;
///
/// let lowest_levels = Channel::new("T").select("lev", 60..72);
/// let europe = Channel::new("z")
///     .at("level", [850.0, 500.0])
///     .between("latitude", 35.0, 70.0)
///     .between("longitude", -10.0, 40.0)
///     .normalise_along("level", [13_750.0, 54_100.0], [1470.0, 3350.0]);
/// ```
#[derive(Debug, Clone, PartialEq)]
#[must_use]
pub struct Channel {
    variable: String,
    name: Option<String>,
    /// By the name of the dimension.
    pub(super) selections: Vec<(String, Selector)>,
    pub(super) stations: Option<Vec<Station>>,
    /// The names of the dimensions that are reversed.
    pub(super) flips: Vec<String>,
    pub(super) transform: Transform,
    pub(super) scaling: Option<Scaling>,
    /// With `None`, the builder or the stack decides.
    output: Option<Output>,
    pub(super) range: Option<[f64; 2]>,
    /// With `None`, the variable's dimensions and times decide.
    pub(super) is_static: Option<bool>,
}

/// Selects the points of one dimension.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Selector {
    Span(Span),
    Indices(Vec<usize>),
    Between(f64, f64),
    Values(Vec<f64>),
    Nearest(Vec<f64>),
    Labels(Vec<String>),
}

/// Where the means and standard deviations to normalise by come from.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Scaling {
    Given(GivenScaling),
    Statistics(Statistics),
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct GivenScaling {
    /// The dimension of the levels, or `None` for one mean and one deviation in all.
    pub dimension: Option<String>,
    pub means: Vec<f64>,
    pub stds: Vec<f64>,
}

impl Channel {
    /// Selects all of a variable, by `name` or `group/name`.
    pub fn new(variable: impl Into<String>) -> Self {
        Self {
            variable: variable.into(),
            name: None,
            selections: Vec::new(),
            stations: None,
            flips: Vec::new(),
            transform: Transform::IDENTITY,
            scaling: None,
            output: None,
            range: None,
            is_static: None,
        }
    }

    /// The variable's name.
    pub fn variable(&self) -> &str {
        &self.variable
    }

    /// The name of the channel's field: the variable's name, unless the channel was
    /// [`named`](Self::named).
    pub fn name(&self) -> &str {
        self.name.as_ref().unwrap_or(&self.variable)
    }

    /// Gives the field its own name, so that one variable can be in several channels.
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Keeps a range of indices of a dimension.
    pub fn select(self, dimension: impl Into<String>, indices: impl Into<Span>) -> Self {
        self.with_selector(dimension.into(), Selector::Span(indices.into()))
    }

    /// Keeps these indices of a dimension, in this order.
    pub fn pick(
        self,
        dimension: impl Into<String>,
        indices: impl IntoIterator<Item = usize>,
    ) -> Self {
        self.with_selector(dimension.into(), Selector::Indices(indices.into_iter().collect()))
    }

    /// Keeps the points whose coordinate has these values, in this order. A value that the
    /// coordinate lacks is an error.
    pub fn at(self, dimension: impl Into<String>, values: impl IntoIterator<Item = f64>) -> Self {
        self.with_selector(dimension.into(), Selector::Values(values.into_iter().collect()))
    }

    /// Keeps the points that have these labels, in this order. A label is a text of the dimension's
    /// [text coordinate](crate::Dimension::labels), such as a region's name, or else spells a value of
    /// its numeric coordinate. A label that the dimension lacks, or has twice, is an error.
    pub fn at_labels(
        self,
        dimension: impl Into<String>,
        labels: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        let labels = labels.into_iter().map(Into::into).collect();
        self.with_selector(dimension.into(), Selector::Labels(labels))
    }

    /// Keeps the point whose coordinate is nearest to each of these values, in this order. A value that
    /// lies more than one cell beyond the coordinate's end is an error.
    pub fn nearest(
        self,
        dimension: impl Into<String>,
        values: impl IntoIterator<Item = f64>,
    ) -> Self {
        self.with_selector(dimension.into(), Selector::Nearest(values.into_iter().collect()))
    }

    /// Keeps the nearest cell of each station, on a regular grid, a curved grid or a mesh.
    ///
    /// The frame loses the dimensions of its latitude and longitude, which may have no other selection,
    /// and gains a last dimension, `station`. [`Dimension::stations`](crate::Dimension::stations) says
    /// which cells were taken. A station that lies more than one cell outside the grid is an error.
    ///
    /// ```
    /// use ncfeed::{Channel, Series, Station};
    ///
    /// let stations = [Station::new("Miami", 25.8, -80.2), Station::new("Nassau", 25.1, -77.3)];
    /// let channel = Channel::new("T").stations(stations);
    /// let dimensions = Series::open("data/storm")?.dimensions(&channel)?;
    /// assert_eq!((dimensions[1].name(), dimensions[1].len()), ("station", 2));
    /// # Ok::<(), ncfeed::Error>(())
    /// ```
    pub fn stations(self, stations: impl IntoIterator<Item = Station>) -> Self {
        Self { stations: Some(stations.into_iter().collect()), ..self }
    }

    /// Keeps the points whose coordinate lies between two values, both included.
    ///
    /// The points keep the file's order, whichever end is given first. Longitudes are the
    /// exception: they run east from `from` to `to`, wrapping around the grid if need be, so that
    /// `-10, 10` and `350, 10` mean the same on any grid.
    pub fn between(self, dimension: impl Into<String>, from: f64, to: f64) -> Self {
        self.with_selector(dimension.into(), Selector::Between(from, to))
    }

    /// Reverses the kept points of a dimension. A second call for that dimension has no effect.
    pub fn flip(mut self, dimension: impl Into<String>) -> Self {
        self.flips.push(dimension.into());
        self
    }

    /// Limits the values to a range. Either bound may be infinite. Missing values stay missing.
    ///
    /// Whatever the order of the calls, the clamp comes first, then [`Self::log1p`], and then the
    /// normalisation. All are computed in `f64`.
    pub fn clamp(self, low: f64, high: f64) -> Self {
        Self { transform: Transform { low, high, ..self.transform }, ..self }
    }

    /// Delivers `ln(1 + x)`, with the same bits on any device. A value below -1 becomes missing.
    pub fn log1p(self) -> Self {
        Self { transform: Transform { takes_log1p: true, ..self.transform }, ..self }
    }

    /// Delivers `(x - mean) / std`, computed in `f64`. Missing values stay missing.
    pub fn normalise(self, mean: f64, std: f64) -> Self {
        let given = GivenScaling { dimension: None, means: vec![mean], stds: vec![std] };
        Self { scaling: Some(Scaling::Given(given)), ..self }
    }

    /// As [`Self::normalise`], with a mean and a deviation for each level that is kept of
    /// `dimension`, in the order of the selection. A flip moves them with their levels.
    pub fn normalise_along(
        self,
        dimension: impl Into<String>,
        means: impl IntoIterator<Item = f64>,
        stds: impl IntoIterator<Item = f64>,
    ) -> Self {
        let given = GivenScaling {
            dimension: Some(dimension.into()),
            means: means.into_iter().collect(),
            stds: stds.into_iter().collect(),
        };
        Self { scaling: Some(Scaling::Given(given)), ..self }
    }

    /// Normalises each level by its mean and standard deviation in `statistics`, under the channel's
    /// [name](Self::name). Numbers given to [`Self::normalise`] or [`Self::normalise_along`] take
    /// precedence.
    ///
    /// Levels are matched by their coordinate, or by their index in the file where there is none. So
    /// the channel may keep fewer levels, in any order. A constant level is divided by 1, and a level
    /// that had no value is left as it is. Loading fails if the statistics lack the channel or a level,
    /// or differ from the channel in [`Self::log1p`].
    pub fn normalise_by(self, statistics: &Statistics) -> Self {
        match self.scaling {
            Some(Scaling::Given(_)) => self,
            _ => Self { scaling: Some(Scaling::Statistics(statistics.clone())), ..self },
        }
    }

    /// The type of this channel's frames, in place of the builder's. The builder's sentinel is used only
    /// if this is a floating type. The channels of one batch must have the same type.
    pub fn output(self, output: Output) -> Self {
        Self { output: Some(output), ..self }
    }

    /// The values of the least and the greatest [code](crate::Quantisation) of [`Output::U8`] and
    /// [`Output::U16`], which need a range. It applies last, after any clamp, `log1p` and normalisation.
    pub fn range(self, low: f64, high: f64) -> Self {
        Self { range: Some([low, high]), ..self }
    }

    /// Whether the variable is loaded once, at its first step, rather than with every load.
    ///
    /// By default a variable is static if it has no step dimension and no time, and other channels
    /// have them. Pass `true` for a land mask that has a time dimension, as in ERA5 and WRF.
    pub fn treat_as_static(self, is_static: bool) -> Self {
        Self { is_static: Some(is_static), ..self }
    }

    /// A channel that reads `variable`, and keeps this channel's name and options.
    pub(crate) fn of_variable(&self, variable: String) -> Self {
        Self { variable, name: Some(self.name().into()), ..self.clone() }
    }

    /// The dimensions that are selected from or flipped.
    pub(crate) fn dimension_names(&self) -> impl Iterator<Item = &str> {
        self.selections.iter().map(|(name, _)| name).chain(&self.flips).map(String::as_str)
    }

    /// Inherits the selections and flips of `region`, for the dimensions that the variable has, and its
    /// stations. The channel's own take precedence.
    pub(crate) fn within(mut self, region: &Self, has_dimension: impl Fn(&str) -> bool) -> Self {
        for (name, selector) in &region.selections {
            if has_dimension(name) && self.selector(name).is_none() {
                self.selections.push((name.clone(), selector.clone()));
            }
        }
        self.flips.extend(region.flips.iter().filter(|name| has_dimension(name)).cloned());
        self.stations = self.stations.or_else(|| region.stations.clone());
        self
    }

    /// Whether the channel has a normalisation, from numbers or from statistics.
    pub(crate) fn is_normalised(&self) -> bool {
        self.scaling.is_some()
    }

    /// Leaves out what follows the transform: the normalisation, the range and the output type.
    pub(crate) fn up_to_transform(self) -> Self {
        Self { scaling: None, output: None, range: None, ..self }
    }

    pub(crate) fn own_output(&self) -> Option<Output> {
        self.output
    }

    pub(crate) fn transform(&self) -> Transform {
        self.transform
    }

    pub(super) fn selector(&self, dimension: &str) -> Option<&Selector> {
        self.selections.iter().find(|(name, _)| name == dimension).map(|(_, selector)| selector)
    }

    fn with_selector(mut self, dimension: String, selector: Selector) -> Self {
        self.selections.retain(|(name, _)| *name != dimension);
        self.selections.push((dimension, selector));
        self
    }
}

impl<T: AsRef<str>> From<T> for Channel {
    fn from(variable: T) -> Self {
        Self::new(variable.as_ref())
    }
}
