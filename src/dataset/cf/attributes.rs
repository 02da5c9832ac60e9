//! The public view of the attributes of a variable, or of a file.

use std::fmt;
use std::sync::Arc;

use crate::DType;
use crate::layout::{Attribute, Variable};

/// The text and numeric attributes of a variable in one file, or the global ones of a file.
#[derive(Clone)]
pub struct Attributes(Arc<Vec<(String, Attribute)>>);

impl Attributes {
    pub(in crate::dataset) fn of(variable: &Arc<Variable>) -> Self {
        Self(Arc::clone(&variable.attributes))
    }

    pub(in crate::dataset) fn new(attributes: Vec<(String, Attribute)>) -> Self {
        Self(Arc::new(attributes))
    }

    fn get(&self, name: &str) -> Option<&Attribute> {
        self.0.iter().find(|(key, _)| key == name).map(|(_, value)| value)
    }

    /// The names of the attributes.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(name, _)| &**name)
    }

    /// The value of a text attribute, such as `units`.
    pub fn text(&self, name: &str) -> Option<&str> {
        let Attribute::Text(text) = self.get(name)? else { return None };
        Some(text.trim())
    }

    /// As [`Self::text`], with any spaces at its ends.
    #[doc(hidden)]
    pub fn stored_text(&self, name: &str) -> Option<&str> {
        let Attribute::Text(text) = self.get(name)? else { return None };
        Some(text)
    }

    /// The type of a numeric attribute, and the bytes of its values in the machine's byte order.
    #[doc(hidden)]
    pub fn stored_numbers(&self, name: &str) -> Option<(DType, Vec<u8>)> {
        let Attribute::Numbers(dtype, numbers) = self.get(name)? else { return None };
        let bytes_of = |&number| {
            let bits = dtype.bits_of(number).unwrap_or_else(|| dtype.nan_bits());
            dtype.bytes_of(bits, cfg!(target_endian = "big"))
        };
        Some((*dtype, numbers.iter().flat_map(bytes_of).collect()))
    }

    /// The values of a numeric attribute, such as `scale_factor`.
    pub fn numbers(&self, name: &str) -> Option<Vec<f64>> {
        let Attribute::Numbers(_, numbers) = self.get(name)? else { return None };
        (!numbers.is_empty()).then(|| numbers.iter().map(|number| number.as_f64()).collect())
    }
}

impl PartialEq for Attributes {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl fmt::Debug for Attributes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.names()).finish()
    }
}
