//! Lists the datasets of an HDF5 file, with their attributes.
//!
//! The walk goes on past what it does not recognise. The file then goes to libnetcdf, so all of it
//! that can be checked for damage must have been.

use std::sync::Arc;

use foldhash::HashSet;
use hdf5_reader::messages::dataspace::DataspaceMessage;
use hdf5_reader::messages::layout::DataLayout;
use hdf5_reader::messages::link::{LinkMessage, LinkTarget};

use super::attributes::Attributes;
use super::failure::{Failure, Gaps, unrecognised};
use super::global_heap::GlobalHeap;
use super::groups::{PathResolver, library_positions, links};
use super::memo::Memo;
use super::messages;
use super::meter::Meter;
use super::object::Object;
use super::parser::Parser;
use super::source::Source;
use super::types::ValueType;
use crate::format::limits::{check_depth, check_object_name};

/// A dataset: a variable, a dimension, or both.
pub(super) struct DatasetHeader {
    /// The names of its groups, each followed by a slash.
    pub prefix: String,
    pub name: String,
    pub address: u64,
    pub library_order: LibraryOrder,
    pub space: DataspaceMessage,
    pub value_type: ValueType,
    pub chunks: Option<Vec<usize>>,
    pub object: Arc<Object>,
    pub attributes: Arc<Attributes>,
    /// The addresses of the scales that are attached to each of its dimensions.
    pub scales: Option<Vec<Vec<u64>>>,
}

impl DatasetHeader {
    pub fn path(&self) -> String {
        [&*self.prefix, &self.name].concat()
    }
}

/// Sorts the members of groups as libnetcdf lists them: a group's datasets come before its subgroups.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct LibraryOrder {
    /// The position of each group on the path, within its parent.
    group_positions: Arc<[usize]>,
    position: usize,
}

/// What the headers of earlier files held.
#[derive(Default)]
pub(in crate::format) struct HeaderMemo {
    members: Memo<Member>,
    /// A dataset's header often differs between files whose heaps of attributes are the same.
    dense_attributes: Memo<Arc<Attributes>>,
}

/// The object header of a group's member.
#[derive(Clone)]
struct Member {
    object: Arc<Object>,
    /// The attributes that a dataset has in that header, if it has any.
    compact_attributes: Option<Arc<Attributes>>,
}

impl Member {
    fn read(source: Source<'_>, meter: &Meter, address: u64) -> Result<Self, Failure> {
        let mut object = Object::read(source, address)?;
        let messages = std::mem::take(&mut object.attributes);
        let has_attributes = object.layout.is_some() && !messages.is_empty();
        let attributes = has_attributes.then(|| Attributes::new(messages, meter)).transpose()?;
        Ok(Self { object: object.into(), compact_attributes: attributes.map(Arc::new) })
    }
}

/// Every dataset, group by group, in the order of their [`links`]. What is left out is noted in `gaps`.
pub(super) fn list_datasets(
    parser: &Parser,
    memo: &mut HeaderMemo,
    gaps: &mut Gaps,
) -> Result<Vec<DatasetHeader>, Failure> {
    let source = parser.source();
    let meter = &parser.meter;
    memo.members.begin_file();
    memo.dense_attributes.begin_file();
    let mut walk = GroupWalk {
        source,
        meter,
        memo,
        paths: PathResolver::new(source, meter, parser.root),
        global_heap: GlobalHeap::new(source, meter),
        seen: HashSet::default(),
        datasets: Vec::new(),
    };
    let root = walk.read_member(parser.root)?;
    let mut pending = vec![walk.group(String::new(), parser.root, &root.object, [].into())?];
    while let Some(Group { prefix, address, links }) = pending.pop() {
        let mut subgroups = Vec::new();
        for (link, library_order) in links {
            let subgroup = walk.member(&prefix, address, link, library_order);
            subgroups.extend(gaps.pass_over(subgroup)?.flatten());
        }
        pending.extend(subgroups.into_iter().rev());
    }
    // The scan goes on to read times and coordinates.
    for dataset in walk.datasets.iter().filter(|dataset| dataset.space.dims.len() <= 1) {
        parser.remember(dataset.path(), &dataset.object);
    }
    Ok(walk.datasets)
}

struct Group {
    /// Its path, followed by a slash. Empty for the root.
    prefix: String,
    address: u64,
    links: Vec<(LinkMessage, LibraryOrder)>,
}

struct GroupWalk<'a> {
    source: Source<'a>,
    meter: &'a Meter,
    memo: &'a mut HeaderMemo,
    paths: PathResolver<'a>,
    global_heap: GlobalHeap<'a>,
    /// The addresses of the groups that have been met.
    seen: HashSet<u64>,
    datasets: Vec<DatasetHeader>,
}

impl GroupWalk<'_> {
    /// Adds the member if it is a dataset, and returns it if it is a group.
    fn member(
        &mut self,
        prefix: &str,
        group: u64,
        link: LinkMessage,
        library_order: LibraryOrder,
    ) -> Result<Option<Group>, Failure> {
        let LinkMessage { name, target, .. } = link;
        let address = match target {
            LinkTarget::Hard { address } => Some(address),
            LinkTarget::Soft { path } => self.paths.resolve(group, &path)?,
            LinkTarget::External { .. } => return unrecognised("it links to another file"),
        };
        let Some(address) = address else { return Ok(None) };
        check_object_name(&name).map_err(Failure::OverLimit)?;
        // Many links may lead to one header, and each makes its own copy of what is in it.
        self.meter.add(prefix.len() + size_of::<DatasetHeader>())?;
        let member = self.read_member(address)?;
        let object = &member.object;
        if object.layout.is_some() {
            let dataset = self.dataset(prefix, name, address, library_order, member)?;
            self.datasets.push(dataset);
        } else if object.is_group {
            let positions =
                [&library_order.group_positions[..], &[library_order.position]].concat();
            return self
                .group(format!("{prefix}{name}/"), address, object, positions.into())
                .map(Some);
        } else if object.space.is_some() {
            return unrecognised(format!("{prefix}{name} has an unknown layout"));
        }
        Ok(None)
    }

    fn read_member(&mut self, address: u64) -> Result<Member, Failure> {
        let Self { source, meter, .. } = *self;
        self.memo.members.get_or_parse(memo_key(source, [address, 0]), source.storage, |storage| {
            Member::read(Source { storage, ..source }, meter, address)
        })
    }

    fn group(
        &mut self,
        prefix: String,
        address: u64,
        object: &Object,
        group_positions: Arc<[usize]>,
    ) -> Result<Group, Failure> {
        if !self.seen.insert(address) {
            return unrecognised("a group is linked from two places");
        }
        check_depth(prefix.matches('/').count()).map_err(Failure::OverLimit)?;
        let links = links(self.source, self.meter, object)?;
        let orders = library_positions(object, &links).into_iter().map(|position| LibraryOrder {
            group_positions: Arc::clone(&group_positions),
            position,
        });
        Ok(Group { prefix, address, links: links.into_iter().zip(orders).collect() })
    }

    fn dataset(
        &mut self,
        prefix: &str,
        name: String,
        address: u64,
        library_order: LibraryOrder,
        member: Member,
    ) -> Result<DatasetHeader, Failure> {
        let Member { object, compact_attributes } = member;
        let Some((space, value_type)) = object.space.clone().zip(object.value_type) else {
            return unrecognised(format!("{prefix}{name} has no shape or no type"));
        };
        let chunks = chunk_shape(&object, space.dims.len()).map_err(|()| {
            Failure::Damage(format!("the chunks of {prefix}{name} do not fit its rank"))
        })?;
        let attributes = self.attributes(&object, compact_attributes)?;
        let scales = attributes.scales(&mut self.global_heap)?;
        if let Some(attribute) = value_type.numeric().and(attributes.unreadable.as_ref()) {
            return unrecognised(format!("{prefix}{name}:{attribute} has an unusual type"));
        }
        Ok(DatasetHeader {
            prefix: prefix.into(),
            name,
            address,
            library_order,
            space,
            value_type,
            chunks,
            object,
            attributes,
            scales,
        })
    }

    fn attributes(
        &mut self,
        object: &Object,
        compact: Option<Arc<Attributes>>,
    ) -> Result<Arc<Attributes>, Failure> {
        let Self { source, meter, .. } = *self;
        let attributes = match object.dense_attributes {
            None => compact.unwrap_or_default(),
            Some(dense) if compact.is_none() => {
                let key = memo_key(source, [dense.heap, dense.index]);
                self.memo.dense_attributes.get_or_parse(key, source.storage, |storage| {
                    let source = Source { storage, ..source };
                    let messages = dense.messages(source, |bytes| {
                        // Every entry of the index may be for the same long message.
                        meter.add(bytes.len())?;
                        messages::attribute(source, bytes)
                    })?;
                    Attributes::new(messages, meter).map(Arc::new)
                })?
            }
            Some(_) => return unrecognised("an object has attributes in two places"),
        };
        attributes.with_strings(&mut self.global_heap, meter)
    }
}

/// A parse also depends on how wide the file's addresses and lengths are.
fn memo_key(source: Source<'_>, addresses: [u64; 2]) -> [u64; 3] {
    let sizes = u16::from_le_bytes([source.offset_size, source.length_size]);
    [addresses[0], addresses[1], sizes.into()]
}

/// `None` for a dataset without chunks. It fails for an impossible shape, on which libhdf5 allocates without end.
fn chunk_shape(object: &Object, ndim: usize) -> Result<Option<Vec<usize>>, ()> {
    let Some(DataLayout::Chunked { dims, .. }) = &object.layout else { return Ok(None) };
    // The size of an element may follow the shape.
    let fits = ndim > 0 && (ndim..=ndim + 1).contains(&dims.len()) && !dims.contains(&0);
    fits.then(|| Some(dims[..ndim].iter().map(|&len| len as usize).collect())).ok_or(())
}
