//! Splits an object header of either version into its messages.

use foldhash::HashSet;
use hdf5_reader::io::Cursor;
use hdf5_reader::messages::MSG_CONTINUATION;

use super::failure::{Failure, unrecognised};
use super::source::{CHECKSUM_BYTES, Source, verified};

const VERSION_1_PREFIX_BYTES: usize = 16;

pub(super) struct Message<'a> {
    pub kind: u16,
    /// Whether `body` only says where the message lies.
    pub is_shared: bool,
    pub body: &'a [u8],
}

/// What stands before the body of each message.
#[derive(Clone, Copy, PartialEq)]
struct Envelope {
    kind_bytes: usize,
    /// After the kind, the size and the flags.
    unused_bytes: usize,
}

const VERSION_1: Envelope = Envelope { kind_bytes: 2, unused_bytes: 3 };

/// Gives `visit` each message of the header at `address`, once its checksum has been verified.
pub(super) fn for_each_message(
    source: Source<'_>,
    address: u64,
    mut visit: impl FnMut(Message<'_>) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let mut continuations = Vec::new();
    let mut split = |bytes: &[u8], envelope, continuations: &mut Vec<_>| {
        split_chunk(bytes, envelope, |message| {
            if message.kind != MSG_CONTINUATION {
                return visit(message);
            }
            let mut body = Cursor::new(message.body);
            let address = body.read_offset(source.offset_size)?;
            continuations.push((address, body.read_length(source.length_size)?));
            Ok(())
        })
    };
    let envelope = match *source.read(address, 6)? {
        [1, ..] => {
            let prefix = source.read(address, VERSION_1_PREFIX_BYTES as u64)?;
            let len = Cursor::new(&prefix[8..]).read_u32_le()?;
            let chunk = source.read(address + VERSION_1_PREFIX_BYTES as u64, len.into())?;
            split(&chunk, VERSION_1, &mut continuations)?;
            VERSION_1
        }
        [b'O', b'H', b'D', b'R', 2, flags] => {
            let if_flagged = |flag: u8, bytes| if flags & flag == 0 { 0 } else { bytes };
            // Four times, and two limits on the number of attributes, may come before the length.
            let len_position = 6 + if_flagged(0x20, 16) + if_flagged(0x10, 4);
            let len_bytes = 1 << (flags & 0b11);
            let prefix_bytes = len_position + len_bytes;
            let prefix = source.read(address, prefix_bytes as u64)?;
            let len = Cursor::new(&prefix[len_position..]).read_uvar(len_bytes)?;
            let chunk =
                source.read(address, len.saturating_add((prefix_bytes + CHECKSUM_BYTES) as u64))?;
            let envelope = Envelope { kind_bytes: 1, unused_bytes: if_flagged(0x04, 2) };
            split(&verified(&chunk)?[prefix_bytes..], envelope, &mut continuations)?;
            envelope
        }
        [b'O', b'H', b'D', b'R', version, _] => {
            return unrecognised(format!("it has an object header of version {version}"));
        }
        _ => return Err(Failure::Damage(format!("address {address} has no object header"))),
    };

    let mut seen = HashSet::default();
    while let Some((address, len)) = continuations.pop() {
        if !seen.insert(address) {
            return Err(Failure::Damage("an object header continues in a circle".into()));
        }
        if envelope == VERSION_1 {
            split(&source.read(address, len)?, envelope, &mut continuations)?;
        } else {
            let chunk = source.read_signed(address, len, b"OCHK")?;
            split(verified(&chunk)?.get(4..).unwrap_or_default(), envelope, &mut continuations)?;
        }
    }
    Ok(())
}

fn split_chunk(
    bytes: &[u8],
    envelope: Envelope,
    mut visit: impl FnMut(Message<'_>) -> Result<(), Failure>,
) -> Result<(), Failure> {
    const IS_SHARED: u8 = 0b10;
    let mut cursor = Cursor::new(bytes);
    // A chunk may end with a gap that is too short for a message.
    while cursor.remaining() as usize >= envelope.kind_bytes + 3 + envelope.unused_bytes {
        let kind = cursor.read_uvar(envelope.kind_bytes)? as u16;
        let len = cursor.read_u16_le()?;
        let is_shared = cursor.read_u8()? & IS_SHARED != 0;
        cursor.skip(envelope.unused_bytes)?;
        visit(Message { kind, is_shared, body: cursor.read_bytes(len.into())? })?;
    }
    Ok(())
}
