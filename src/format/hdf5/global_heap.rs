//! Reads values of variable length, such as strings and lists of scales, from a file's global heap.
//!
//! The `hdf5-reader` crate misses the padding that the heap has where lengths are under 8 bytes.

use std::collections::hash_map::Entry;
use std::ops::Range;

use foldhash::HashMap;
use hdf5_reader::io::Cursor;
use hdf5_reader::storage::StorageBuffer;

use super::failure::Failure;
use super::meter::Meter;
use super::source::Source;

/// The header of a collection and that of an object both end with a length, and are padded to this.
const HEADER_BYTES: usize = 16;
const SIGNATURE: &[u8] = b"GCOL\x01";

struct Collection {
    bytes: StorageBuffer,
    /// The number of each object and where it lies in `bytes`, sorted by number.
    objects: Vec<(u32, Range<usize>)>,
}

impl Collection {
    fn get(&self, number: u32) -> Option<&[u8]> {
        let position = self.objects.partition_point(|(other, _)| *other < number);
        let (_, range) = self.objects.get(position).filter(|(other, _)| *other == number)?;
        Some(&self.bytes[range.clone()])
    }
}

pub(super) struct GlobalHeap<'a> {
    source: Source<'a>,
    meter: &'a Meter,
    /// By address.
    collections: HashMap<u64, Collection>,
}

impl<'a> GlobalHeap<'a> {
    pub fn new(source: Source<'a>, meter: &'a Meter) -> Self {
        Self { source, meter, collections: HashMap::default() }
    }

    pub fn offset_size(&self) -> u8 {
        self.source.offset_size
    }

    /// The bytes of each value that `references` point to. Their items are `width` bytes wide.
    pub fn values(&mut self, references: &[u8], width: usize) -> Result<Vec<Vec<u8>>, Failure> {
        let meter = self.meter;
        let references = references.chunks_exact(8 + usize::from(self.source.offset_size));
        // Every reference may be to the same long value, which is read only once.
        let copy = |reference| {
            let bytes = self.value(reference, width)?;
            meter.add(size_of::<Vec<u8>>() + bytes.len()).map(|()| bytes.to_vec())
        };
        references.map(copy).collect()
    }

    fn value(&mut self, reference: &[u8], width: usize) -> Result<&[u8], Failure> {
        let mut cursor = Cursor::new(reference);
        let items = cursor.read_u32_le()? as usize;
        let address = cursor.read_offset(self.source.offset_size)?;
        let number = cursor.read_u32_le()?;
        if number == 0 || !self.source.is_defined(address) {
            return Ok(&[]);
        }
        let collection = match self.collections.entry(address) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(entry) => entry.insert(read_collection(self.source, address)?),
        };
        collection.get(number).and_then(|object| object.get(..items * width)).ok_or_else(|| {
            Failure::Damage(format!("the global heap at address {address} lacks value {number}"))
        })
    }
}

fn read_collection(source: Source<'_>, address: u64) -> Result<Collection, Failure> {
    let len_in = |header: &[u8]| Cursor::new(&header[8..]).read_length(source.length_size);
    let len = len_in(&source.read_signed(address, HEADER_BYTES as u64, SIGNATURE)?)?;
    let bytes = source.read(address, len)?;
    let mut cursor = Cursor::new(&bytes);
    cursor.skip(HEADER_BYTES)?;
    let mut objects = Vec::new();
    while cursor.remaining() >= HEADER_BYTES as u64 {
        let header = cursor.read_bytes(HEADER_BYTES)?;
        let number = Cursor::new(header).read_u16_le()?;
        // Object 0 is the free space at the end.
        if number == 0 {
            break;
        }
        let start = cursor.position() as usize;
        let object = cursor.read_bytes(len_in(header)? as usize)?;
        objects.push((number.into(), start..start + object.len()));
        let padding = object.len().next_multiple_of(8) - object.len();
        cursor.skip(padding.min(cursor.remaining() as usize))?;
    }
    objects.sort_by_key(|(number, _)| *number);
    Ok(Collection { bytes, objects })
}
