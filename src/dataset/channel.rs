//! What is streamed, as the caller names it.

use crate::Span;

/// A variable with its own region and scaling. A plain name converts into one.
///
/// A dimension has one selection, so a later one takes the place of an earlier. Only chunks that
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
    pub(super) selections: Vec<(String, Choice)>,
    pub(super) flips: Vec<String>,
    pub(super) scaling: Option<Scaling>,
    /// `None` leaves it to the rules.
    pub(super) is_static: Option<bool>,
}

/// What is taken of one dimension.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Choice {
    Span(Span),
    Indices(Vec<usize>),
    Between(f64, f64),
    Values(Vec<f64>),
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Scaling {
    /// `None` where there is one mean and one deviation for all.
    pub dimension: Option<String>,
    pub means: Vec<f64>,
    pub stds: Vec<f64>,
}

impl Channel {
    /// All of a variable, by `name` or `group/name`.
    pub fn new(variable: impl Into<String>) -> Self {
        Self {
            variable: variable.into(),
            name: None,
            selections: Vec::new(),
            flips: Vec::new(),
            scaling: None,
            is_static: None,
        }
    }

    /// The variable's name.
    pub fn variable(&self) -> &str {
        &self.variable
    }

    /// What its field is called: the variable's name, unless it was [`named`](Self::named).
    pub fn name(&self) -> &str {
        self.name.as_ref().unwrap_or(&self.variable)
    }

    /// Gives the field its own name, so that one variable can be in several channels.
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Keeps a range of indices of a dimension.
    pub fn select(self, dimension: impl Into<String>, indices: impl Into<Span>) -> Self {
        self.choose(dimension.into(), Choice::Span(indices.into()))
    }

    /// Keeps these indices of a dimension, in this order.
    pub fn pick(
        self,
        dimension: impl Into<String>,
        indices: impl IntoIterator<Item = usize>,
    ) -> Self {
        self.choose(dimension.into(), Choice::Indices(indices.into_iter().collect()))
    }

    /// Keeps the points whose coordinate has these values, in this order. A value that the
    /// coordinate lacks is an error.
    pub fn at(self, dimension: impl Into<String>, values: impl IntoIterator<Item = f64>) -> Self {
        self.choose(dimension.into(), Choice::Values(values.into_iter().collect()))
    }

    /// Keeps the points whose coordinate lies between two values, both included.
    ///
    /// The points keep the file's order, whichever end is given first. Longitudes are the exception:
    /// they run east from `from` to `to`, across the seam if need be, so that `-10, 10` and
    /// `350, 10` mean the same on any grid.
    pub fn between(self, dimension: impl Into<String>, from: f64, to: f64) -> Self {
        self.choose(dimension.into(), Choice::Between(from, to))
    }

    /// Reverses what is kept of a dimension. Saying so again changes nothing.
    pub fn flip(mut self, dimension: impl Into<String>) -> Self {
        self.flips.push(dimension.into());
        self
    }

    /// Delivers `(x - mean) / std`, worked out in `f64`. Missing values stay missing.
    pub fn normalise(self, mean: f64, std: f64) -> Self {
        Self {
            scaling: Some(Scaling { dimension: None, means: vec![mean], stds: vec![std] }),
            ..self
        }
    }

    /// As [`Self::normalise`], with a mean and a deviation for each level that is kept of
    /// `dimension`, in the order of the selection. A flip moves them with their levels.
    pub fn normalise_along(
        self,
        dimension: impl Into<String>,
        means: impl IntoIterator<Item = f64>,
        stds: impl IntoIterator<Item = f64>,
    ) -> Self {
        let (means, stds) = (means.into_iter().collect(), stds.into_iter().collect());
        Self { scaling: Some(Scaling { dimension: Some(dimension.into()), means, stds }), ..self }
    }

    /// Whether the variable is loaded once, at its first step, rather than with every load.
    ///
    /// By default that is so for one with no step dimension and no time, beside others that have
    /// them. Say so for a land mask that has a time dimension, as ERA5's and WRF's have.
    pub fn treat_as_static(self, is_static: bool) -> Self {
        Self { is_static: Some(is_static), ..self }
    }

    /// Takes on what `region` says of the dimensions that it `has`, and says nothing of itself.
    pub(crate) fn within(mut self, region: &Self, has: impl Fn(&str) -> bool) -> Self {
        for (name, choice) in region.selections.iter().filter(|(name, _)| has(name)) {
            if self.selections.iter().all(|(own, _)| own != name) {
                self.selections.push((name.clone(), choice.clone()));
            }
        }
        self.flips.extend(region.flips.iter().filter(|name| has(name)).cloned());
        self
    }

    fn choose(mut self, dimension: String, choice: Choice) -> Self {
        self.selections.retain(|(name, _)| *name != dimension);
        self.selections.push((dimension, choice));
        self
    }
}

impl<T: AsRef<str>> From<T> for Channel {
    fn from(variable: T) -> Self {
        Self::new(variable.as_ref())
    }
}
