//! Lists the links of a group in any of HDF5's three styles, and follows paths.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ffi::CStr;

use hdf5_reader::btree_v1::collect_btree_v1_leaves_storage;
use hdf5_reader::io::Cursor;
use hdf5_reader::local_heap::LocalHeap;
use hdf5_reader::messages::link::{self, LinkMessage, LinkTarget};
use hdf5_reader::messages::symbol_table_msg::SymbolTableMessage;

use super::failure::{Failure, unrecognised};
use super::meter::Meter;
use super::object::Object;
use super::source::Source;

/// libhdf5 follows as many for one path.
const MAX_SOFT_LINKS: usize = 16;

/// A group's links, in the order in which they were made if the group keeps that, and else as stored.
pub(super) fn links(
    source: Source<'_>,
    meter: &Meter,
    group: &Object,
) -> Result<Vec<LinkMessage>, Failure> {
    if let Some(table) = &group.symbol_table {
        return symbol_table_links(source, meter, table);
    }
    let mut links = group.links.clone();
    if let Some(dense) = group.dense_links {
        let Source { offset_size, length_size, .. } = source;
        links.extend(dense.messages(source, |bytes| {
            // Every entry of the index may be for the same long message.
            meter.add(bytes.len())?;
            Ok(link::parse(&mut Cursor::new(bytes), offset_size, length_size, bytes.len())?)
        })?);
    }
    links.sort_by_key(|link| link.creation_order);
    Ok(links)
}

/// Where libnetcdf lists each of a group's `links`. It goes by name if the group keeps no order.
pub(super) fn library_positions(group: &Object, links: &[LinkMessage]) -> Vec<usize> {
    let mut listed: Vec<usize> = (0..links.len()).collect();
    if !group.tracks_link_order {
        listed.sort_by_key(|&index| &links[index].name);
    }
    let mut positions = vec![0; links.len()];
    for (position, index) in listed.into_iter().enumerate() {
        positions[index] = position;
    }
    positions
}

/// The crate takes the offset of a name to be as wide as an address, but it is as wide as a length.
fn symbol_table_links(
    source: Source<'_>,
    meter: &Meter,
    table: &SymbolTableMessage,
) -> Result<Vec<LinkMessage>, Failure> {
    const NODE_HEADER_BYTES: u64 = 8;
    const IS_SOFT_LINK: u32 = 2;
    let Source { storage, offset_size, length_size } = source;
    let heap = LocalHeap::parse_at_storage(storage, table.heap_address, offset_size, length_size)?;
    let texts = source.read(heap.data_segment_address, heap.data_segment_size)?;
    let text_at = |offset: u64| {
        let text = CStr::from_bytes_until_nul(texts.get(offset as usize..).unwrap_or_default())
            .map_err(|_| Failure::Damage("the name of a link lies outside its heap".into()))?;
        meter.add(text.count_bytes())?;
        text.to_str().map(String::from).or_else(|_| unrecognised("a name is not UTF-8"))
    };
    let tree = table.btree_address;
    let nodes =
        collect_btree_v1_leaves_storage(storage, tree, offset_size, length_size, None, &[], None)?;
    let entry_bytes = usize::from(length_size) + usize::from(offset_size) + 24;
    let mut links = Vec::new();
    for (_, node) in nodes {
        let header = source.read_signed(node, NODE_HEADER_BYTES, b"SNOD\x01")?;
        let count = usize::from(Cursor::new(&header[6..]).read_u16_le()?);
        let entries = source.read(node + NODE_HEADER_BYTES, (count * entry_bytes) as u64)?;
        for mut entry in entries.chunks_exact(entry_bytes).map(Cursor::new) {
            let name = text_at(entry.read_length(length_size)?)?;
            let address = entry.read_offset(offset_size)?;
            let kind = entry.read_u32_le()?;
            entry.skip(4)?;
            let target = match kind {
                IS_SOFT_LINK => LinkTarget::Soft { path: text_at(entry.read_u32_le()?.into())? },
                _ => LinkTarget::Hard { address },
            };
            links.push(LinkMessage { name, target, creation_order: None });
        }
    }
    Ok(links)
}

/// Finds objects by their paths, and reads each group on the way once.
pub(super) struct PathResolver<'a> {
    source: Source<'a>,
    meter: &'a Meter,
    root: u64,
    /// The links of each group by their names, by the group's address.
    groups: HashMap<u64, HashMap<String, LinkTarget>>,
}

impl<'a> PathResolver<'a> {
    pub fn new(source: Source<'a>, meter: &'a Meter, root: u64) -> Self {
        Self { source, meter, root, groups: HashMap::new() }
    }

    /// The address of the object at `path`, as seen from `group`. `None` if the path leads nowhere.
    pub fn resolve(&mut self, group: u64, path: &str) -> Result<Option<u64>, Failure> {
        self.follow(group, path, &mut 0)
    }

    fn follow(
        &mut self,
        group: u64,
        path: &str,
        soft_links: &mut usize,
    ) -> Result<Option<u64>, Failure> {
        let mut current = if path.starts_with('/') { self.root } else { group };
        for name in path.split('/').filter(|name| !matches!(*name, "" | ".")) {
            let next = match self.links_of(current)?.get(name).cloned() {
                Some(LinkTarget::Hard { address }) => Some(address),
                Some(LinkTarget::Soft { path }) if *soft_links < MAX_SOFT_LINKS => {
                    *soft_links += 1;
                    self.follow(current, &path, soft_links)?
                }
                Some(LinkTarget::External { .. }) => {
                    return unrecognised("it links to another file");
                }
                _ => None,
            };
            let Some(next) = next else { return Ok(None) };
            current = next;
        }
        Ok(Some(current))
    }

    fn links_of(&mut self, group: u64) -> Result<&HashMap<String, LinkTarget>, Failure> {
        Ok(match self.groups.entry(group) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(entry) => {
                let links = links(self.source, self.meter, &Object::read(self.source, group)?)?;
                entry.insert(links.into_iter().map(|link| (link.name, link.target)).collect())
            }
        })
    }
}
