//! The choice between the direct path and the library path.

use crate::util::names::named;

/// Which code reads the files. Both paths give the same bits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default)]
#[non_exhaustive]
pub enum Reader {
    /// The direct path, and the library path for whatever that does not recognise.
    #[default]
    Auto,
    /// ncfeed's own parallel reader, or an error that says why it cannot be used.
    Direct,
    /// libnetcdf, which reads on one core at a time.
    Library,
}

named!(Reader, "reader": Auto = "auto", Direct = "direct", Library = "library");
