//! An open HDF5 file, in which objects can be looked up.

use std::cell::RefCell;
use std::sync::Arc;

use foldhash::HashMap;
use hdf5_reader::superblock::Superblock;

use super::bytes::MetadataBytes;
use super::groups::PathResolver;
use super::meter::Meter;
use super::object::Object;
use super::source::Source;
use super::superblock::{check_extension, read_superblock};
use crate::format::refusal::Refusal;
use crate::layout::Variable;

/// An HDF5 file whose length has been checked.
pub(in crate::format) struct Parser {
    pub(super) superblock: Superblock,
    /// The address of the root group.
    pub(super) root: u64,
    pub(super) meter: Meter,
    /// Objects that need not be looked up again, by their paths.
    known_objects: RefCell<HashMap<String, Arc<Object>>>,
}

impl Parser {
    pub fn open(bytes: MetadataBytes) -> Result<Self, Refusal> {
        let (superblock, root) = bytes.guard(|| read_superblock(&bytes))?;
        let meter = Meter::new(bytes, superblock.base_address);
        let parser = Self { meter, superblock, root, known_objects: RefCell::default() };
        parser.meter.guard(|| check_extension(parser.source(), &parser.superblock))?;
        Ok(parser)
    }

    /// The name of the dataset that holds a variable which libnetcdf has described.
    pub fn dataset_of(&self, variable: &Variable) -> Option<String> {
        let is_dataset = |object: Arc<Object>| object.layout.is_some();
        let exists =
            |name: &String| self.find(name).is_ok_and(|found| found.is_some_and(is_dataset));
        variable.dataset_names().into_iter().find(exists)
    }

    pub(super) fn remember(&self, path: String, object: &Arc<Object>) {
        self.known_objects.borrow_mut().insert(path, Arc::clone(object));
    }

    /// The object at `path`, if there is one. Its attributes may be left out.
    pub(super) fn find(&self, path: &str) -> Result<Option<Arc<Object>>, Refusal> {
        if let Some(object) = self.known_objects.borrow().get(path) {
            return Ok(Some(Arc::clone(object)));
        }
        let source = self.source();
        self.meter.guard(|| {
            let address =
                PathResolver::new(source, &self.meter, self.root).resolve(self.root, path)?;
            address.map(|address| Object::read(source, address).map(Arc::new)).transpose()
        })
    }

    /// Its reads count towards the header's size.
    pub(super) fn source(&self) -> Source<'_> {
        let Superblock { offset_size, length_size, .. } = self.superblock;
        Source { storage: &self.meter, offset_size, length_size }
    }
}
