//! A variable's attributes in one file.

use std::fmt;
use std::sync::Arc;

use crate::layout::Variable;

/// Those attributes of a variable that are text or numbers, as one file has them.
#[derive(Clone)]
pub struct Attributes(pub(super) Arc<Variable>);

impl Attributes {
    /// Their names.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.attributes.iter().map(|(name, _)| &**name)
    }

    /// One that is text, such as `units`.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.text(name)
    }

    /// One that is numeric, such as `scale_factor`.
    pub fn numbers(&self, name: &str) -> Option<Vec<f64>> {
        Some(self.0.numbers(name)?.1.iter().map(|number| number.as_f64()).collect())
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
