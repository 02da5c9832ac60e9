//! Typed arrays on a device, and the asynchronous operations on them.

mod fill;
mod owned;
mod pending;
mod readable;
mod scalar;

pub use self::owned::Array;
pub use self::pending::Pending;
pub(crate) use self::readable::ReadableArray;
