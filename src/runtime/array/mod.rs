//! Typed arrays on a device, and the asynchronous operations on them.

mod cell;
mod fill;
mod owned;
mod pending;
mod source;

pub use self::owned::Array;
pub use self::pending::Pending;
pub(crate) use self::source::ReadableArray;
