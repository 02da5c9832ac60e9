//! Walks the version 1 B-tree in which libnetcdf lists a variable's chunks.
//!
//! The parser's own walk reads every node, one after another, however few chunks are wanted. This one
//! keeps to the branches that hold them, and where storage is slow it reads a level's nodes at once.

use std::collections::HashSet;
use std::sync::atomic::{AtomicU64, Ordering};

use hdf5_reader::Hdf5File;
use hdf5_reader::btree_v1::{BTreeV1Key, BTreeV1Node};
use hdf5_reader::chunk_index::ChunkEntry;
use hdf5_reader::error::Error as ParseError;
use hdf5_reader::io::Cursor;

use crate::util::cores::noting_sleep;
use crate::util::parallel;

/// How many nodes are read at once from storage that has to be waited for.
const READS: usize = 16;

/// The entries of all leaves, or of those that can hold a chunk whose corner is in `corners`. These are
/// compared axis by axis, as the tree sorts them. `None` if the nodes make no such tree.
pub(super) fn entries(
    file: &Hdf5File,
    root: u64,
    rank: usize,
    corners: Option<[&[u64]; 2]>,
) -> Result<Option<Vec<ChunkEntry>>, ParseError> {
    let bytes_read = AtomicU64::new(0);
    let read = |&address: &u64, _: &mut ()| read_node(file, address, rank, &bytes_read);
    let (mut addresses, mut seen, mut found) = (vec![root], HashSet::new(), Vec::new());
    let mut expected = None;
    while let Some((first, others)) = addresses.split_first() {
        if !addresses.iter().all(|&address| seen.insert(address)) {
            return Ok(None);
        }
        let (first, has_slept) = noting_sleep(|| read(first, &mut ()));
        let (first, threads) = (first?, if has_slept { READS } else { 1 });
        let (level, others) =
            (expected.unwrap_or(first.level), parallel::map(others, threads, read)?);
        expected = level.checked_sub(1);
        // A node whose count is damaged hides its last branches, which are still linked to the others.
        let next = others.last().unwrap_or(&first).right_sibling;
        if corners.is_none() && !Cursor::is_undefined_offset(next, file.superblock().offset_size) {
            return Ok(None);
        }
        addresses.clear();
        for node in [first].into_iter().chain(others) {
            let Some(own) = entries_of(node, level, rank) else { return Ok(None) };
            if level == 0 {
                found.extend(own);
                continue;
            } else if own.is_empty() {
                return Ok(None);
            }
            // A branch holds the chunks from its own key up to that of the next.
            let starts_by = |corner: &[u64]| own.partition_point(|own| *own.offsets <= *corner);
            let [from, to] = corners.map_or([0, own.len()], |corners| corners.map(starts_by));
            addresses.extend(own[..to].iter().skip(from.saturating_sub(1)).map(|own| own.address));
        }
    }
    Ok(Some(found))
}

/// Whether what is listed as a chunk is the first node of a level, as where the root's level is damaged.
pub(super) fn is_first_node(file: &Hdf5File, address: u64) -> bool {
    let start = file.storage().read_range(address, 12);
    start.is_ok_and(|own| own.starts_with(b"TREE\x01") && own.ends_with(&[0xff; 4]))
}

fn read_node(
    file: &Hdf5File,
    address: u64,
    rank: usize,
    bytes_read: &AtomicU64,
) -> Result<BTreeV1Node, ParseError> {
    let (storage, superblock) = (file.storage(), file.superblock());
    let (offsets, lengths) = (superblock.offset_size, superblock.length_size);
    // The signature, the kind and the level come before the count, and two siblings after it.
    let count = Cursor::new(&storage.read_range(address, 8)?[6..]).read_u16_le()?;
    let (head, key) = (8 + 2 * usize::from(offsets), 8 + 8 * (rank + 1));
    let len = head + usize::from(count) * (key + usize::from(offsets)) + key;
    let bytes = storage.read_range(address, len)?;
    // Nodes that overlap could list far more chunks than the file has bytes.
    if bytes_read.fetch_add(len as u64, Ordering::Relaxed) > storage.len() {
        return Err(ParseError::ResourceLimit("the nodes of a chunk index overlap".into()));
    }
    BTreeV1Node::parse(&mut Cursor::new(&bytes), offsets, lengths, Some(rank as u32))
}

/// Its chunks or its branches, if it is of this level and of a tree of chunks.
fn entries_of(node: BTreeV1Node, level: u8, rank: usize) -> Option<Vec<ChunkEntry>> {
    let entry = |(key, address)| match key {
        BTreeV1Key::RawData { chunk_size, filter_mask, mut offsets } if node.level == level => {
            offsets.truncate(rank);
            Some(ChunkEntry { address, size: chunk_size.into(), filter_mask, offsets })
        }
        _ => None,
    };
    node.keys.into_iter().zip(node.children).map(entry).collect()
}
