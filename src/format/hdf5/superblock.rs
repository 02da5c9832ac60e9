//! Reads the superblock, and checks the file's length against it.

use hdf5_reader::io::Cursor;
use hdf5_reader::storage::Storage;
use hdf5_reader::superblock::Superblock;

use super::bytes::MetadataBytes;
use super::failure::{Failure, unrecognised};
use super::object_header::for_each_message;
use super::source::Source;
use crate::Error;

/// The longest superblock. A shorter file that fails to parse was cut short.
const MAX_SUPERBLOCK_BYTES: u64 = 100;

/// The superblock, whose base address is where it lies in the file, and the root group's address.
pub(super) fn read_superblock(bytes: &MetadataBytes) -> Result<(Superblock, u64), Failure> {
    let len = bytes.len();
    let truncated = |expected| Error::Truncated { path: bytes.path.clone(), expected, actual: len };
    let superblock = match Superblock::parse_from_storage(bytes) {
        Err(_) if len < MAX_SUPERBLOCK_BYTES => return Err(truncated(MAX_SUPERBLOCK_BYTES).into()),
        parsed => parsed?,
    };
    let Superblock { version, offset_size, length_size, base_address, .. } = superblock;
    let address_at = |position: u64| {
        let field = bytes.read_range(base_address + position, offset_size.into())?;
        Cursor::new(&field).read_offset(offset_size)
    };
    let first_address = match version {
        0 => 24,
        1 => 28,
        _ => 12,
    };

    // The end counts from the start of the file as it was written. A user block may have been
    // stripped or added since, and has then moved the superblock from its stated base.
    let Some(hdf5_bytes) = superblock.eof_address.checked_sub(address_at(first_address)?) else {
        return Err(Failure::Damage("its superblock puts its end before its start".into()));
    };
    let end = base_address.saturating_add(hdf5_bytes);
    if end > len {
        return Err(truncated(end).into());
    }
    let root = match superblock.root_object_header_address {
        Some(root) => root,
        // Four addresses and the offset of a name come first. The crate has that offset's width wrong.
        None => address_at(first_address + 4 * u64::from(offset_size) + u64::from(length_size))?,
    };
    Ok((superblock, root))
}

/// Refuses a file whose metadata need not lie at its addresses, where it would look damaged.
pub(super) fn check_extension(source: Source<'_>, superblock: &Superblock) -> Result<(), Failure> {
    const CACHE_IMAGE: u16 = 0x18;
    let Some(extension) = superblock.extension_address else { return Ok(()) };
    for_each_message(source, extension, |message| match message.kind {
        CACHE_IMAGE => unrecognised("its metadata lies in a cache image"),
        _ => Ok(()),
    })
}
