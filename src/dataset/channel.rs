//! What is streamed, as the caller names it.

use crate::Span;

/// A variable with its own selection. A plain name converts into one.
///
/// ```
/// let lowest_levels = ncfeed::Channel::new("T").select("lev", 60..72);
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct Channel {
    variable: String,
    pub(super) selections: Vec<(String, Span)>,
    /// `None` leaves it to the rules.
    pub(super) is_static: Option<bool>,
}

impl Channel {
    /// All of a variable, by `name` or `group/name`.
    pub fn new(variable: impl Into<String>) -> Self {
        Self { variable: variable.into(), selections: Vec::new(), is_static: None }
    }

    /// The variable's name.
    pub fn variable(&self) -> &str {
        &self.variable
    }

    /// Keeps only these indices of a dimension, in place of any earlier selection of it.
    pub fn select(mut self, dimension: impl Into<String>, indices: impl Into<Span>) -> Self {
        let dimension = dimension.into();
        self.selections.retain(|(name, _)| *name != dimension);
        self.selections.push((dimension, indices.into()));
        self
    }

    /// Whether the variable is loaded once, at its first step, rather than with every load.
    ///
    /// By default that is so for one with no step dimension and no time, beside others that have
    /// them. Say so for a land mask that has a time dimension, as ERA5's and WRF's have.
    pub fn treat_as_static(self, is_static: bool) -> Self {
        Self { is_static: Some(is_static), ..self }
    }
}

impl<T: AsRef<str>> From<T> for Channel {
    fn from(variable: T) -> Self {
        Self::new(variable.as_ref())
    }
}
