//! What can go wrong while HDF5 metadata is parsed, and whether that means that the file is damaged.

use std::fmt::Display;
use std::path::Path;

use hdf5_reader::error::Error as ParseError;

use crate::Error;
use crate::format::refusal::Refusal;

pub(super) enum Failure {
    /// An error of the `hdf5-reader` crate.
    Parser(ParseError),
    /// The metadata contradicts itself.
    Damage(String),
    /// The file may be sound, but it is over a limit.
    OverLimit(String),
    Refused(Refusal),
}

impl From<ParseError> for Failure {
    fn from(error: ParseError) -> Self {
        Self::Parser(error)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Refused(Refusal::Fault(error))
    }
}

/// Leaves the file or the variable to the library path.
pub(super) fn unrecognised<T>(reason: impl Into<String>) -> Result<T, Failure> {
    Err(Failure::Refused(Refusal::Unrecognised(reason.into())))
}

fn damaged_metadata(path: &Path, fault: impl Display) -> Refusal {
    Error::damaged(path, format!("in its HDF5 metadata: {fault}; fetch it again")).into()
}

impl Failure {
    /// Sorts the failure into a fault of the file or a gap in the parser.
    pub fn into_refusal(self, path: &Path) -> Refusal {
        match self {
            Self::Refused(refusal) => refusal,
            Self::Damage(fault) => damaged_metadata(path, fault),
            Self::OverLimit(fault) => Error::unsupported(path, fault).into(),
            Self::Parser(error) if is_damage(&error) => damaged_metadata(path, error),
            Self::Parser(error) => {
                Refusal::Unrecognised(format!("its HDF5 metadata is unusual ({error})"))
            }
        }
    }
}

/// Whether no sound file causes this error. libnetcdf may crash or hang on a file that does.
fn is_damage(error: &ParseError) -> bool {
    match error {
        ParseError::Context { source, .. } => is_damage(source),
        // A number of more than 255 bytes.
        ParseError::UnsupportedEncoding(what) => what.contains("datatype of"),
        ParseError::ChecksumMismatch { .. }
        | ParseError::UnexpectedEof { .. }
        | ParseError::OffsetOutOfBounds(_)
        | ParseError::ResourceLimit(_)
        | ParseError::InvalidBTreeSignature
        | ParseError::InvalidBTreeV2Signature { .. }
        | ParseError::InvalidExtensibleArraySignature { .. }
        | ParseError::InvalidFixedArraySignature { .. }
        | ParseError::InvalidFractalHeapSignature
        | ParseError::InvalidGlobalHeapSignature
        | ParseError::InvalidLocalHeapSignature
        | ParseError::InvalidObjectHeaderSignature
        | ParseError::InvalidSymbolTableNodeSignature => true,
        _ => false,
    }
}
