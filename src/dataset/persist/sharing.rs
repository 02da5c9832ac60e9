//! Converts each shared value once, so that what is shared before a conversion is shared after it.

use std::any::{Any, TypeId};
use std::collections::HashMap;

/// The results of earlier conversions, by the address of their source.
#[derive(Default)]
pub(super) struct SharedValues(HashMap<(*const (), TypeId), Conversion>);

struct Conversion {
    /// Keeps the source allocated, so that no other value gets its address.
    _source: Box<dyn Any>,
    result: Box<dyn Any>,
}

impl SharedValues {
    pub fn get<T: Clone + 'static>(&self, address: *const ()) -> Option<T> {
        self.0.get(&(address, TypeId::of::<T>()))?.result.downcast_ref().cloned()
    }

    /// `source` is a reference-counted pointer to `address`.
    pub fn insert<T: 'static>(&mut self, address: *const (), source: impl Any, result: T) {
        let conversion = Conversion { _source: Box::new(source), result: Box::new(result) };
        self.0.insert((address, TypeId::of::<T>()), conversion);
    }
}
