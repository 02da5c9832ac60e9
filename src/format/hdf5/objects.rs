//! Lists the datasets of an HDF5 file, with their attributes.
//!
//! The parser's own `Dataset` would do, but it verifies a heap block again for each attribute in
//! it and copies each attribute twice, which is most of the time that a scan takes.

use std::collections::HashSet;
use std::sync::Arc;

use hdf5_reader::btree_v2::{BTreeV2Header, BTreeV2Record, collect_btree_v2_records_storage};
use hdf5_reader::error::Error as ParseError;
use hdf5_reader::fractal_heap::FractalHeap;
use hdf5_reader::group::Group;
use hdf5_reader::io::Cursor;
use hdf5_reader::messages::dataspace::DataspaceMessage;
use hdf5_reader::messages::layout::DataLayout;
use hdf5_reader::messages::link::LinkTarget;
use hdf5_reader::messages::{HdfMessage, attribute, link};
use hdf5_reader::object_header::ObjectHeader;
use hdf5_reader::storage::Storage;
use hdf5_reader::{Datatype, Hdf5File};

use super::attributes::Attributes;
use super::failure::{Failure, unrecognised};
use super::memo::Memo;
use super::parser::Meter;
use super::types::numeric_type;
use crate::format::limits::{check_depth, check_object_name};

/// A dataset: a variable, a dimension, or both.
pub(super) struct DatasetHeader {
    /// The names of its groups, each followed by a slash.
    pub prefix: String,
    pub name: String,
    pub address: u64,
    pub header: Arc<ObjectHeader>,
    pub space: DataspaceMessage,
    pub datatype: Datatype,
    pub chunks: Option<Vec<usize>>,
    pub attributes: Arc<Attributes>,
    /// The addresses of the scales that are attached to each of its dimensions.
    pub scales: Option<Vec<Vec<u64>>>,
}

impl DatasetHeader {
    pub fn path(&self) -> String {
        [&*self.prefix, &self.name].concat()
    }
}

/// The attributes that earlier files held in heaps.
#[derive(Default)]
pub(in crate::format) struct AttributeMemo(Memo<Arc<Attributes>>);

/// Every dataset, group by group, in the order in which they were made.
pub(super) fn list_datasets(
    file: &Hdf5File,
    memo: &mut AttributeMemo,
    meter: &Meter,
) -> Result<Vec<DatasetHeader>, Failure> {
    let mut walk = GroupWalk { file, root: file.root_group()?, memo, meter };
    let mut objects = Vec::new();
    let mut seen = HashSet::new();
    let mut pending = vec![(String::new(), walk.root.address())];
    while let Some((prefix, group)) = pending.pop() {
        if !seen.insert(group) {
            return unrecognised("a group is linked from two places");
        }
        check_depth(prefix.matches('/').count()).map_err(Failure::OverLimit)?;
        let first_subgroup = pending.len();
        for (name, address) in walk.children(&prefix, group)? {
            check_object_name(&name).map_err(Failure::OverLimit)?;
            let header = file.get_or_parse_header(address)?;
            // Many links may lead to one header, and each makes its own copy of what is in it.
            meter.add(
                prefix.len() + size_of::<DatasetHeader>() + size_of_val(&header.messages[..]),
            )?;
            let has = |test: fn(&HdfMessage) -> bool| header.messages.iter().any(test);
            if has(|message| matches!(message, HdfMessage::Shared(_))) {
                return unrecognised(format!("a shared part of {prefix}{name} cannot be found"));
            } else if has(|message| matches!(message, HdfMessage::DataLayout(_))) {
                objects.push(walk.dataset(&prefix, name, address, header)?);
            } else if has(|message| {
                matches!(message, HdfMessage::LinkInfo(_) | HdfMessage::SymbolTable(_))
            }) {
                pending.insert(first_subgroup, (format!("{prefix}{name}/"), address));
            } else if has(|message| matches!(message, HdfMessage::Dataspace(_))) {
                return unrecognised(format!("{prefix}{name} has an unknown layout"));
            }
        }
    }
    Ok(objects)
}

/// The attributes of the root group, which NetCDF calls global.
pub(super) fn root_attribute_messages(
    file: &Hdf5File,
    meter: &Meter,
) -> Result<Vec<attribute::AttributeMessage>, Failure> {
    let walk = GroupWalk { file, root: file.root_group()?, memo: &mut Default::default(), meter };
    let mut found = Vec::new();
    for message in &file.get_or_parse_header(walk.root.address())?.messages {
        match message {
            HdfMessage::Attribute(attribute) => found.push(attribute.clone()),
            HdfMessage::AttributeInfo(info) => {
                if let Some(dense) =
                    walk.dense_storage(info.fractal_heap_address, info.btree_name_index_address)
                {
                    found.extend(dense.messages(file.storage(), attribute::parse)?);
                }
            }
            _ => {}
        }
    }
    Ok(found)
}

struct GroupWalk<'a> {
    file: &'a Hdf5File,
    root: Group,
    memo: &'a mut AttributeMemo,
    meter: &'a Meter,
}

impl GroupWalk<'_> {
    /// The names and addresses of a group's members.
    fn children(&self, prefix: &str, group: u64) -> Result<Vec<(String, u64)>, Failure> {
        let mut links = Vec::new();
        for message in &self.file.get_or_parse_header(group)?.messages {
            match message {
                HdfMessage::Link(link) => links.push(link.clone()),
                HdfMessage::LinkInfo(info) => {
                    if let Some(dense) =
                        self.dense_storage(info.fractal_heap_address, info.btree_name_index_address)
                    {
                        links.extend(dense.messages(self.file.storage(), link::parse)?);
                    }
                }
                HdfMessage::SymbolTable(_) => return self.children_by_parser(prefix),
                _ => {}
            }
        }
        if links.iter().any(|link| matches!(link.target, LinkTarget::External { .. })) {
            return unrecognised("it links to another file");
        }
        links.sort_by_key(|link| link.creation_order);
        let hard = links.into_iter().map(|link| match link.target {
            LinkTarget::Hard { address } => Some((link.name, address)),
            _ => None,
        });
        hard.collect::<Option<_>>().map_or_else(|| self.children_by_parser(prefix), Ok)
    }

    /// For old-style groups and soft links, which libnetcdf does not write.
    fn children_by_parser(&self, prefix: &str) -> Result<Vec<(String, u64)>, Failure> {
        let (groups, datasets) = self.file.group(prefix)?.members()?;
        let datasets = datasets.iter().map(|dataset| (dataset.name().into(), dataset.address()));
        Ok(datasets
            .chain(groups.iter().map(|group| (group.name().into(), group.address())))
            .collect())
    }

    fn dataset(
        &mut self,
        prefix: &str,
        name: String,
        address: u64,
        header: Arc<ObjectHeader>,
    ) -> Result<DatasetHeader, Failure> {
        let mut space = None;
        let mut datatype = None;
        let mut compact = Vec::new();
        let mut dense = None;
        for message in &header.messages {
            match message {
                HdfMessage::Dataspace(found) => space = Some(found.clone()),
                HdfMessage::Datatype(found) => datatype = Some(found.datatype.clone()),
                HdfMessage::Attribute(found) => compact.push(found.clone()),
                HdfMessage::AttributeInfo(info) => {
                    dense = self
                        .dense_storage(info.fractal_heap_address, info.btree_name_index_address);
                }
                _ => {}
            }
        }
        let Some((space, datatype)) = space.zip(datatype) else {
            return unrecognised(format!("{prefix}{name} has no shape or no type"));
        };
        let chunks = chunk_shape(&header, space.dims.len()).map_err(|()| {
            Failure::Damage(format!("the chunks of {prefix}{name} do not fit its rank"))
        })?;
        let attributes = match dense {
            None => Arc::new(Attributes::new(compact, self.meter)?),
            Some(dense) if compact.is_empty() => {
                self.memo.0.get_or_parse(dense.key(), self.file.storage(), |storage| {
                    Attributes::new(dense.messages(storage, attribute::parse)?, self.meter)
                        .map(Arc::new)
                })?
            }
            Some(_) => return unrecognised(format!("{prefix}{name} has attributes in two places")),
        };
        if let Some(attribute) = numeric_type(&datatype).and(attributes.unreadable.as_ref()) {
            return unrecognised(format!("{prefix}{name}:{attribute} has an unusual type"));
        }
        let as_damage = |failure| match failure {
            Failure::Parser(error) => {
                Failure::Damage(format!("an attribute of {prefix}{name}: {error}"))
            }
            other => other,
        };
        let scales = attributes.scales(&self.root, self.meter).map_err(as_damage)?;
        let attributes = attributes.with_strings(&self.root, self.meter).map_err(as_damage)?;
        Ok(DatasetHeader {
            prefix: prefix.into(),
            name,
            address,
            header,
            space,
            datatype,
            chunks,
            attributes,
            scales,
        })
    }

    fn dense_storage(&self, heap: u64, index: u64) -> Option<DenseStorage> {
        let offset_size = self.root.offset_size();
        let length_size = self.root.length_size();
        (!Cursor::is_undefined_offset(heap, offset_size)).then_some(DenseStorage {
            heap,
            index,
            offset_size,
            length_size,
        })
    }
}

/// `None` for a dataset without chunks. It fails for an impossible shape, on which libhdf5 allocates without end.
fn chunk_shape(header: &ObjectHeader, ndim: usize) -> Result<Option<Vec<usize>>, ()> {
    for message in &header.messages {
        if let HdfMessage::DataLayout(message) = message
            && let DataLayout::Chunked { dims, .. } = &message.layout
        {
            // The size of an element may follow the shape.
            let fits = ndim > 0 && (ndim..=ndim + 1).contains(&dims.len()) && !dims.contains(&0);
            return fits
                .then(|| Some(dims[..ndim].iter().map(|&len| len as usize).collect()))
                .ok_or(());
        }
    }
    Ok(None)
}

/// The links or attributes that have outgrown an object's header, and lie in a heap.
struct DenseStorage {
    heap: u64,
    index: u64,
    /// The bytes of an address and of a length in this file.
    offset_size: u8,
    length_size: u8,
}

impl DenseStorage {
    fn key(&self) -> [u64; 3] {
        [self.heap, self.index, u16::from_le_bytes([self.offset_size, self.length_size]).into()]
    }

    fn messages<T>(
        &self,
        storage: &dyn Storage,
        parse: fn(&mut Cursor<'_>, u8, u8, usize) -> Result<T, ParseError>,
    ) -> Result<Vec<T>, Failure> {
        const IS_SHARED: u8 = 0b10;
        let Self { heap, index, offset_size, length_size } = *self;
        let heap = FractalHeap::parse_at_storage(storage, heap, offset_size, length_size)?;
        let index = BTreeV2Header::parse_at_storage(storage, index, offset_size, length_size)?;
        let records = collect_btree_v2_records_storage(
            storage,
            &index,
            offset_size,
            length_size,
            None,
            &[],
            None,
        )?;
        let mut heap_cache = Default::default();
        let message = |record: &BTreeV2Record| {
            let id = match record {
                BTreeV2Record::LinkNameHash { heap_id, .. } => heap_id,
                BTreeV2Record::AttributeNameHash { heap_id, flags, .. }
                    if flags & IS_SHARED == 0 =>
                {
                    heap_id
                }
                _ => return unrecognised("it has shared attributes"),
            };
            let bytes = heap.get_object_storage_cached(
                id,
                storage,
                offset_size,
                length_size,
                &mut heap_cache,
            )?;
            Ok(parse(&mut Cursor::new(&bytes), offset_size, length_size, bytes.len())?)
        };
        records.iter().map(message).collect()
    }
}
