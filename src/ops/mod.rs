//! Small operations on fields. They run on the field's device, and give the same bits on each.

mod reduce;

pub use reduce::{Reducer, Summary};
