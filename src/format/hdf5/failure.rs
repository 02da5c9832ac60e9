//! What can go wrong while HDF5 metadata is parsed, and whether that means that the file is damaged.
//!
//! Damage keeps a file from libnetcdf, so it must be proven. A structure is parsed only at an address
//! that fully recognised metadata has given, and is damaged if it:
//!
//! - lacks its signature, or fails its checksum;
//! - has a known version, and reaches past its message, its heap or the file;
//! - contradicts other metadata.
//!
//! Anything else is a gap in the parser: an unknown version or encoding, any other error of the
//! `hdf5-reader` crate, or a panic. A gap leaves the file to the library path.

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

fn unusual_metadata(fault: impl Display) -> String {
    format!("its HDF5 metadata is unusual ({fault})")
}

/// The first gap in the parser that a walk has met.
#[derive(Default)]
pub(super) struct Gaps(pub Option<String>);

impl Gaps {
    /// Notes a gap, so that the walk can go on. Any other failure ends the walk.
    pub fn pass_over<T>(&mut self, outcome: Result<T, Failure>) -> Result<Option<T>, Failure> {
        let reason = match outcome {
            Ok(value) => return Ok(Some(value)),
            Err(Failure::Refused(Refusal::Unrecognised(reason))) => reason,
            Err(Failure::Parser(error)) if !is_damage(&error) => unusual_metadata(error),
            Err(failure) => return Err(failure),
        };
        self.0.get_or_insert(reason);
        Ok(None)
    }

    pub fn check(self) -> Result<(), Failure> {
        self.0.map_or(Ok(()), unrecognised)
    }
}

impl Failure {
    pub fn of_panic(panic: &Error) -> Self {
        Self::Refused(Refusal::Unrecognised(unusual_metadata(panic)))
    }

    /// Sorts the failure into a fault of the file or a gap in the parser.
    pub fn into_refusal(self, path: &Path) -> Refusal {
        match self {
            Self::Refused(refusal) => refusal,
            Self::Damage(fault) => damaged_metadata(path, fault),
            Self::OverLimit(fault) => Error::unsupported(path, fault).into(),
            Self::Parser(error) if is_damage(&error) => damaged_metadata(path, error),
            Self::Parser(error) => Refusal::Unrecognised(unusual_metadata(error)),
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
