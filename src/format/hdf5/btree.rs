//! Walks the version 1 B-tree in which libnetcdf lists a variable's chunks.
//!
//! The `hdf5-reader` crate's walk reads every node, one after another, however few chunks are wanted.
//! This walk keeps to the branches that hold them, and asks for the nodes of a level all at once.

use std::collections::HashSet;

use hdf5_reader::btree_v1::{BTreeV1Key, BTreeV1Node};
use hdf5_reader::chunk_index::ChunkEntry;
use hdf5_reader::error::Error as ParseError;
use hdf5_reader::io::Cursor;
use hdf5_reader::storage::Storage;
use hdf5_reader::superblock::Superblock;

use super::bytes::AddressSpace;
use crate::layout::ChunkRegion;
use crate::store::RangeReader;

/// With the type of a node that lists chunks.
const SIGNATURE: &[u8] = b"TREE\x01";
/// The children of a full node under HDF5's default settings. A larger node takes a second read.
const USUAL_CHILDREN: usize = 64;
/// Bounds the memory of the nodes that are read and parsed at once.
const MAX_NODES_AT_ONCE: usize = 256;

pub(super) struct ChunkTree<'a> {
    pub space: &'a AddressSpace<'a>,
    pub superblock: &'a Superblock,
    pub root: u64,
    pub ndim: usize,
    pub range_reader: &'a dyn RangeReader,
}

impl ChunkTree<'_> {
    /// Visits the entries of the leaves that can hold a chunk of `region`, or else of all leaves. Returns
    /// whether the nodes make a tree of chunks.
    pub fn visit_entries(
        &self,
        region: Option<&ChunkRegion>,
        mut visit: impl FnMut(ChunkEntry),
    ) -> Result<bool, ParseError> {
        let mut addresses = vec![self.root];
        let mut seen = HashSet::new();
        let mut bytes_parsed = 0;
        let mut expected_level = None;
        while !addresses.is_empty() {
            if !addresses.iter().all(|&address| seen.insert(address)) {
                return Ok(false);
            }
            let mut has_next_sibling = false;
            for batch in std::mem::take(&mut addresses).chunks(MAX_NODES_AT_ONCE) {
                for node in self.read_nodes(batch, &mut bytes_parsed)? {
                    let level = *expected_level.get_or_insert(node.level);
                    has_next_sibling = !Cursor::is_undefined_offset(
                        node.right_sibling,
                        self.superblock.offset_size,
                    );
                    match self.children_of(node, level) {
                        Some(children) if level == 0 => children.into_iter().for_each(&mut visit),
                        Some(children) if !children.is_empty() => {
                            let wanted = branches_into(&children, region);
                            addresses.extend(wanted.iter().map(|branch| branch.address));
                        }
                        _ => return Ok(false),
                    }
                }
            }
            // A node whose count is damaged hides its last branches, but their siblings still link to them.
            if region.is_none() && has_next_sibling {
                return Ok(false);
            }
            expected_level = expected_level.and_then(|level| level.checked_sub(1));
        }
        Ok(true)
    }

    /// Whether the first node of a level lies at `address`. Where the root's level is damaged, such a
    /// node is listed as a chunk.
    pub fn is_first_node(&self, address: u64) -> bool {
        let start = self.space.read_range(address, 12);
        // It has the signature, and no left sibling.
        start.is_ok_and(|start| start.starts_with(SIGNATURE) && start.ends_with(&[0xff; 4]))
    }

    fn read_nodes(
        &self,
        addresses: &[u64],
        bytes_parsed: &mut u64,
    ) -> Result<Vec<BTreeV1Node>, ParseError> {
        let usual_len = self.node_len(USUAL_CHILDREN) as u64;
        let ranges = addresses.iter().map(|&address| address..address.saturating_add(usual_len));
        self.space.prefetch(ranges, self.range_reader)?;
        addresses.iter().map(|&address| self.read_node(address, bytes_parsed)).collect()
    }

    fn read_node(&self, address: u64, bytes_parsed: &mut u64) -> Result<BTreeV1Node, ParseError> {
        // The signature, the node's type and its level come before the number of children.
        let start = self.space.read_range(address, 8)?;
        if !start.starts_with(SIGNATURE) {
            return Err(ParseError::InvalidBTreeSignature);
        }
        let children = Cursor::new(&start[6..]).read_u16_le()?;
        let len = self.node_len(children.into());
        let bytes = self.space.read_range(address, len)?;
        // Nodes that overlap could list far more chunks than the file has bytes.
        *bytes_parsed += len as u64;
        if *bytes_parsed > self.space.len() {
            return Err(ParseError::ResourceLimit("the nodes of a chunk index overlap".into()));
        }
        let Superblock { offset_size, length_size, .. } = *self.superblock;
        BTreeV1Node::parse(
            &mut Cursor::new(&bytes),
            offset_size,
            length_size,
            Some(self.ndim as u32),
        )
    }

    /// A node has a header with its two siblings, and a key before, between and after its children.
    fn node_len(&self, children: usize) -> usize {
        let address_len = usize::from(self.superblock.offset_size);
        let header_len = 8 + 2 * address_len;
        let key_len = 8 + 8 * (self.ndim + 1);
        header_len + children * (key_len + address_len) + key_len
    }

    /// The chunks or the branches of a node, if it is of this level and belongs to a tree of chunks.
    fn children_of(&self, node: BTreeV1Node, level: u8) -> Option<Vec<ChunkEntry>> {
        let child = |(key, address)| match key {
            BTreeV1Key::RawData { chunk_size, filter_mask, mut offsets } if node.level == level => {
                offsets.truncate(self.ndim);
                Some(ChunkEntry { address, size: chunk_size.into(), filter_mask, offsets })
            }
            _ => None,
        };
        node.keys.into_iter().zip(node.children).map(child).collect()
    }
}

/// The branches that can hold a chunk of `region`. A branch holds the chunks from its own key up to
/// that of the next branch, and keys are compared axis by axis.
fn branches_into<'a>(branches: &'a [ChunkEntry], region: Option<&ChunkRegion>) -> &'a [ChunkEntry] {
    let Some(region) = region else { return branches };
    let count_starting_by = |corner: &[usize]| {
        let corner: Vec<u64> = corner.iter().map(|&index| index as u64).collect();
        branches.partition_point(|branch| branch.offsets <= corner)
    };
    let first = count_starting_by(&region.first).saturating_sub(1);
    let end = count_starting_by(&region.last);
    // Damaged keys may be out of order.
    branches.get(first..end).unwrap_or_default()
}
