//! Reads the links or attributes that have outgrown an object's header, and lie in a fractal heap.
//!
//! The `hdf5-reader` crate loses its place in nested blocks, which a heap has from 512 KiB on. It also
//! reads the index of large objects again for each of them. So ncfeed finds the objects itself.

use std::borrow::Cow;
use std::collections::HashMap;
use std::collections::hash_map::Entry;

use hdf5_reader::btree_v2::{BTreeV2Header, BTreeV2Record, collect_btree_v2_records_storage};
use hdf5_reader::fractal_heap::{FractalHeap, FractalHeapDirectBlockCache};
use hdf5_reader::io::Cursor;
use hdf5_reader::storage::StorageBuffer;

use super::failure::{Failure, Gaps, unrecognised};
use super::source::{CHECKSUM_BYTES, Source, verified, verify};

/// The addresses of a heap, and of the B-tree that lists its objects by name.
#[derive(Clone, Copy)]
pub(super) struct DenseStorage {
    pub heap: u64,
    pub index: u64,
}

impl DenseStorage {
    /// The messages after one that is not recognised are still checked for damage.
    pub fn messages<T>(
        &self,
        source: Source<'_>,
        parse: impl Fn(&[u8]) -> Result<T, Failure>,
    ) -> Result<Vec<T>, Failure> {
        const IS_SHARED: u8 = 0b10;
        let mut heap = Heap::open(source, self.heap)?;
        let mut messages = Vec::new();
        let mut gaps = Gaps::default();
        for record in records(source, self.index)? {
            let message = match record {
                BTreeV2Record::AttributeNameHash { flags, .. } if flags & IS_SHARED != 0 => {
                    unrecognised("it has shared attributes")
                }
                BTreeV2Record::LinkNameHash { heap_id, .. }
                | BTreeV2Record::AttributeNameHash { heap_id, .. } => {
                    heap.object(&heap_id).and_then(|bytes| parse(&bytes))
                }
                _ => unrecognised("it has an unknown index of names"),
            };
            messages.extend(gaps.pass_over(message)?);
        }
        gaps.check().map(|()| messages)
    }
}

fn records(source: Source<'_>, address: u64) -> Result<Vec<BTreeV2Record>, Failure> {
    let Source { storage, offset_size, length_size } = source;
    let tree = BTreeV2Header::parse_at_storage(storage, address, offset_size, length_size)?;
    Ok(collect_btree_v2_records_storage(storage, &tree, offset_size, length_size, None, &[], None)?)
}

/// A heap, with the blocks that have been read and verified so far.
struct Heap<'a> {
    source: Source<'a>,
    header: FractalHeap,
    /// By address.
    direct_blocks: HashMap<u64, StorageBuffer>,
    /// The addresses of each block's children, by its own address.
    indirect_blocks: HashMap<u64, Vec<u64>>,
    /// The address and the length of each object that is too large for a block, by its number.
    huge_objects: HashMap<u64, (u64, u64)>,
    filtered_blocks: FractalHeapDirectBlockCache,
}

struct DirectBlock {
    address: u64,
    /// Its offset in the heap.
    start: u64,
    len: u64,
}

impl<'a> Heap<'a> {
    fn open(source: Source<'a>, address: u64) -> Result<Self, Failure> {
        let Source { storage, offset_size, length_size } = source;
        Ok(Self {
            source,
            header: FractalHeap::parse_at_storage(storage, address, offset_size, length_size)?,
            direct_blocks: HashMap::new(),
            indirect_blocks: HashMap::new(),
            huge_objects: HashMap::new(),
            filtered_blocks: FractalHeapDirectBlockCache::default(),
        })
    }

    fn object(&mut self, id: &[u8]) -> Result<Cow<'_, [u8]>, Failure> {
        const MANAGED: u8 = 0x00;
        const HUGE: u8 = 0x10;
        let Source { storage, offset_size, length_size } = self.source;
        let is_filtered = self.header.io_filters_len > 0;
        let can_hold_address = id.len() > usize::from(offset_size) + usize::from(length_size);
        match id {
            [MANAGED, position @ ..] if !is_filtered => self.managed(position).map(Cow::Borrowed),
            [HUGE, number @ ..] if !is_filtered && !can_hold_address => {
                self.huge(number).map(Cow::Owned)
            }
            // Where the crate fails here it may have lost its place, which proves nothing about the file.
            _ => {
                let cache = &mut self.filtered_blocks;
                self.header
                    .get_object_storage_cached(id, storage, offset_size, length_size, cache)
                    .map(Cow::Owned)
                    .or_else(|error| unrecognised(format!("it has an unusual heap ({error})")))
            }
        }
    }

    fn huge(&mut self, number: &[u8]) -> Result<Vec<u8>, Failure> {
        if self.huge_objects.is_empty() {
            for record in records(self.source, self.header.btree_huge_objects_address)? {
                if let BTreeV2Record::HugeIndirectNonFiltered { address, length, object_id } =
                    record
                {
                    self.huge_objects.insert(object_id, (address, length));
                }
            }
        }
        let number = Cursor::new(number).read_uvar(number.len().min(8))?;
        let &(address, len) = self.huge_objects.get(&number).ok_or_else(outside_heap)?;
        Ok(self.source.read(address, len)?.to_vec())
    }

    fn managed(&mut self, position: &[u8]) -> Result<&[u8], Failure> {
        let longest = self.header.max_direct_block_size.min(self.header.max_managed_object_size);
        let mut cursor = Cursor::new(position);
        let offset = cursor.read_uvar(self.heap_offset_bytes())?;
        let len = cursor.read_uvar(longest.max(1).ilog2() as usize / 8 + 1)?;
        let block = self.find_block(offset)?;
        let from_object = self.direct_block(&block)?.get((offset - block.start) as usize..);
        from_object.and_then(|bytes| bytes.get(..len as usize)).ok_or_else(outside_heap)
    }

    /// An indirect block is a table of blocks. Those of its first two rows have the starting size,
    /// and each later row doubles the size. A block above a limit is an indirect block again.
    fn find_block(&mut self, offset: u64) -> Result<DirectBlock, Failure> {
        let first_len = self.header.starting_block_size;
        let width = u64::from(self.header.table_width);
        let first_row_bytes = first_len.checked_mul(width).filter(|&bytes| bytes > 0);
        let first_row_bytes = first_row_bytes.ok_or_else(outside_heap)?;
        let row_at = |offset: u64| u64::BITS - (offset / first_row_bytes).leading_zeros();

        let mut block =
            DirectBlock { address: self.header.root_block_address, start: 0, len: first_len };
        // A child has fewer rows than its parent, so this loop ends.
        let mut rows = u32::from(self.header.current_rows_in_root_indirect);
        while rows > 0 {
            let within = offset - block.start;
            let row = row_at(within);
            if row >= rows {
                return Err(outside_heap());
            }
            let len = first_len << row.saturating_sub(1);
            let column = within / len % width;
            let children = self.indirect_block(block.address, u64::from(rows) * width)?;
            let child = children.get((u64::from(row) * width + column) as usize);
            let address = *child.ok_or_else(outside_heap)?;
            block = DirectBlock { address, start: offset - within % len, len };
            rows = if len > self.header.max_direct_block_size { row_at(len).min(row) } else { 0 };
        }
        Ok(block)
    }

    fn indirect_block(&mut self, address: u64, children: u64) -> Result<&[u64], Failure> {
        let prefix_bytes = self.block_prefix_bytes();
        let offset_size = self.source.offset_size;
        Ok(match self.indirect_blocks.entry(address) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(entry) => {
                let len =
                    (prefix_bytes + CHECKSUM_BYTES) as u64 + children * u64::from(offset_size);
                let bytes = self.source.read_signed(address, len, b"FHIB\0")?;
                let mut table = Cursor::new(&verified(&bytes)?[prefix_bytes..]);
                let addresses = (0..children).map(|_| table.read_offset(offset_size));
                entry.insert(addresses.collect::<Result<_, _>>()?)
            }
        })
    }

    fn direct_block(&mut self, block: &DirectBlock) -> Result<&[u8], Failure> {
        const HAS_CHECKSUMS: u8 = 0b10;
        let prefix_bytes = self.block_prefix_bytes();
        Ok(match self.direct_blocks.entry(block.address) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(entry) => {
                let bytes = self.source.read_signed(block.address, block.len, b"FHDB\0")?;
                if self.header.flags & HAS_CHECKSUMS != 0 {
                    // The checksum follows the prefix, and was computed with zeros in its own place.
                    let stored =
                        Cursor::new(&bytes).at_offset(prefix_bytes as u64)?.read_u32_le()?;
                    let mut contents = bytes.to_vec();
                    contents[prefix_bytes..][..CHECKSUM_BYTES].fill(0);
                    verify(&contents, stored)?;
                }
                entry.insert(bytes)
            }
        })
    }

    fn heap_offset_bytes(&self) -> usize {
        usize::from(self.header.max_heap_size).div_ceil(8)
    }

    /// A block starts with its signature, its version, the heap's address and its own offset.
    fn block_prefix_bytes(&self) -> usize {
        5 + usize::from(self.source.offset_size) + self.heap_offset_bytes()
    }
}

fn outside_heap() -> Failure {
    Failure::Damage("a link or an attribute lies outside its heap".into())
}
