//! The public view of a variable's attributes in one file.

use std::fmt;
use std::sync::Arc;

use crate::layout::Variable;

/// The text and numeric attributes of a variable in one file.
#[derive(Clone)]
pub struct Attributes(Arc<Variable>);

impl Attributes {
    pub(in crate::dataset) fn of(variable: &Arc<Variable>) -> Self {
        Self(Arc::clone(variable))
    }

    /// The names of the attributes.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.attributes.iter().map(|(name, _)| &**name)
    }

    /// The value of a text attribute, such as `units`.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.text(name)
    }

    /// The values of a numeric attribute, such as `scale_factor`.
    pub fn numbers(&self, name: &str) -> Option<Vec<f64>> {
        let (_, numbers) = self.0.numbers(name)?;
        Some(numbers.iter().map(|number| number.as_f64()).collect())
    }
}

impl PartialEq for Attributes {
    fn eq(&self, other: &Self) -> bool {
        self.0.attributes == other.0.attributes
    }
}

impl fmt::Debug for Attributes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.names()).finish()
    }
}
