//! The direct path's view of NetCDF-4, and the only code that names the `hdf5-reader` crate.
//!
//! That crate parses headers and chunk tables; no data goes through it.

mod attributes;
mod btree;
mod header;
mod memo;
mod meter;
mod objects;
mod storage;

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use hdf5_reader::error::Error as ParseError;
use hdf5_reader::{
    BlockCacheStorage, ByteOrder, Datatype, Hdf5File, RangeRequestStorage, StringSize,
};
pub(super) use header::read_header;
pub(super) use objects::AttributeMemo;
pub(super) use storage::{locate, vet};

use self::meter::{Meter, Metered};
use super::{Refusal, unrecognised};
use crate::error::catch_panic;
use crate::layout::Variable;
use crate::store::{FileHandle, Purpose};
use crate::{DType, Error};

/// Metadata comes in many small reads close together, so it is fetched in blocks.
const BLOCK_BYTES: usize = 8 << 10;
const CACHED_BLOCKS: usize = 64;
/// Most of a header lies within so many bytes of the start, which are fetched in one read.
const HEAD_BYTES: u64 = 64 << 10;

/// The longest superblock: a file shorter than this that fails to parse was cut short.
const SUPERBLOCK_BYTES: u64 = 100;

/// A failure inside [`guarded`]: the parser's, or ours.
enum Failure {
    Parser(ParseError),
    /// The metadata contradicts itself.
    Damage(String),
    /// It may be sound, but is over a limit.
    Excess(String),
    Refused(Refusal),
}

impl From<ParseError> for Failure {
    fn from(error: ParseError) -> Self {
        Self::Parser(error)
    }
}

fn decline<T>(reason: impl Into<String>) -> Result<T, Failure> {
    Err(Failure::Refused(Refusal::Unrecognised(reason.into())))
}

fn fail<T>(error: Error) -> Result<T, Failure> {
    Err(Failure::Refused(Refusal::Fault(error)))
}

/// An HDF5 file whose length has been checked, with the metadata that has been parsed so far.
pub(super) struct Parser {
    path: PathBuf,
    len: u64,
    file: Hdf5File,
    /// The parser passes over some failed reads, so the first is kept here.
    failed_read: Arc<OnceLock<Arc<io::Error>>>,
    meter: Arc<Meter>,
}

impl Parser {
    pub fn open(path: &Path, file: &Arc<dyn FileHandle>) -> Result<Self, Refusal> {
        let len = file.version().len;
        let failed_read = Arc::new(OnceLock::new());
        let (file, failed) = (Arc::clone(file), Arc::clone(&failed_read));
        let mut head = vec![0; len.min(HEAD_BYTES) as usize];
        file.read_at(0, &mut head, Purpose::Metadata).map_err(|cause| Error::io(path, cause))?;
        let storage = RangeRequestStorage::new(len, move |offset, len| {
            if let Some(known) = head.get(offset as usize..).and_then(|rest| rest.get(..len)) {
                return Ok(known.into());
            }
            let mut bytes = vec![0; len];
            file.read_at(offset, &mut bytes, Purpose::Metadata).map(|()| bytes).map_err(|cause| {
                ParseError::Other(failed.get_or_init(|| Arc::new(cause)).to_string())
            })
        });
        let storage = BlockCacheStorage::new(Arc::new(storage), BLOCK_BYTES, CACHED_BLOCKS);
        let meter = Arc::<Meter>::default();
        let storage = Metered(storage, Arc::clone(&meter));
        let truncated = |expected| Error::Truncated { path: path.into(), expected, actual: len };
        let file = guarded(path, &failed_read, &meter, || {
            let file = match Hdf5File::from_storage(Arc::new(storage)) {
                Err(_) if len < SUPERBLOCK_BYTES => return fail(truncated(SUPERBLOCK_BYTES)),
                opened => opened?,
            };
            match file.superblock().eof_address {
                end if end > len => fail(truncated(end)),
                _ => Ok(file),
            }
        })?;
        Ok(Self { path: path.into(), len, file, failed_read, meter })
    }

    /// The dataset that holds a variable which libnetcdf has described.
    pub fn dataset_of(&self, variable: &Variable) -> Option<String> {
        let exists = |name: &String| self.run(|file| Ok(file.dataset(name).map(drop)?)).is_ok();
        self.meter.pause(|| variable.dataset_names().into_iter().find(exists))
    }

    fn run<T>(&self, work: impl FnOnce(&Hdf5File) -> Result<T, Failure>) -> Result<T, Refusal> {
        guarded(&self.path, &self.failed_read, &self.meter, || work(&self.file))
    }
}

/// Runs `work`, and sorts what goes wrong into faults of the file and gaps of the parser.
fn guarded<T>(
    path: &Path,
    failed_read: &OnceLock<Arc<io::Error>>,
    meter: &Meter,
    work: impl FnOnce() -> Result<T, Failure>,
) -> Result<T, Refusal> {
    let outcome = catch_panic("the HDF5 parser", || Ok(work()));
    if let Some(cause) = failed_read.get() {
        return Err(Error::io(path, Arc::clone(cause)).into());
    }
    let damaged = |fault: &dyn Display| {
        Err(Error::damaged(path, format!("in its HDF5 metadata: {fault}; fetch it again")).into())
    };
    if let Err(fault) = meter.check() {
        return damaged(&fault);
    }
    match outcome {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(Failure::Refused(refusal))) => Err(refusal),
        Ok(Err(Failure::Damage(fault))) => damaged(&fault),
        Ok(Err(Failure::Excess(fault))) => Err(Error::unsupported(path, fault).into()),
        Ok(Err(Failure::Parser(error))) if is_damage(&error) => damaged(&error),
        Ok(Err(Failure::Parser(error))) => {
            unrecognised(format!("its HDF5 metadata is unusual ({error})"))
        }
        Err(panic) => Err(Error::damaged(path, panic.to_string()).into()),
    }
}

/// Whether no sound file causes it. libnetcdf may crash or hang on such a file.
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

fn is_char(datatype: &Datatype) -> bool {
    matches!(datatype, Datatype::String { size: StringSize::Fixed(1), .. })
}

/// A numeric type, and whether it is big-endian.
fn numeric_type(datatype: &Datatype) -> Option<(DType, bool)> {
    let (dtype, order) = match *datatype {
        Datatype::FloatingPoint { size: 4, byte_order } => (DType::F32, byte_order),
        Datatype::FloatingPoint { size: 8, byte_order } => (DType::F64, byte_order),
        Datatype::FixedPoint { size, signed, byte_order } => {
            let widths = [DType::I8, DType::I16, DType::I32, DType::I64];
            let dtype = widths.into_iter().find(|dtype| dtype.size() == usize::from(size))?;
            (if signed { dtype } else { dtype.unsigned() }, byte_order)
        }
        _ => return None,
    };
    Some((dtype, order == ByteOrder::BigEndian))
}
