//! Makes a header of a store's documents.

use std::sync::Arc;

use foldhash::HashMap;

use super::array::{ArrayMetadata, ArrayStorage};
use super::attributes::{self, DIMENSION_NAMES, FILL_VALUE};
use super::data_type::DataType;
use super::store::{Node, OpenStore};
use super::{anemoi, json};
use crate::codec::CodecChain;
use crate::format::limits::{self, HeaderSize};
use crate::layout::{
    Attribute, Dimension, Format, Header, PHONY_PREFIX, Route, Variable, ZarrRoot,
};
use crate::{Error, Result};

/// The variable of a store that is one array, if the store's name does not say what it holds.
const BARE_ARRAY_NAME: &str = "data";

impl OpenStore {
    pub fn read_header(&self) -> Result<Header> {
        let (root, nodes) = self.read_nodes()?;
        let anemoi_names = anemoi::variable_names(&nodes);
        let mut describer = Describer::new(self, root, anemoi_names.is_some());
        let mut variables = Vec::new();
        for (folder, node) in &nodes {
            variables.extend(describer.describe(folder, node)?);
        }
        if let Some(names) = anemoi_names {
            names.iter().try_for_each(|name| describer.check_name(name))?;
            anemoi::complete(&mut variables, &names);
        }
        Ok(Header::new(Format::Zarr(root), variables))
    }

    pub fn root_attributes(&self) -> Result<Vec<(String, Attribute)>> {
        let (_, nodes) = self.read_root(&HeaderSize::default())?;
        Ok(attributes::convert_all(&nodes[""].attributes))
    }
}

/// Describes the arrays of one store.
pub(super) struct Describer<'a> {
    store: &'a OpenStore,
    root: ZarrRoot,
    is_anemoi: bool,
    /// The number of each dimension that has no name, by its length and by how many earlier axes of
    /// its array are as long.
    unnamed: HashMap<(usize, usize), usize>,
}

impl<'a> Describer<'a> {
    pub fn new(store: &'a OpenStore, root: ZarrRoot, is_anemoi: bool) -> Self {
        Self { store, root, is_anemoi, unnamed: HashMap::default() }
    }

    /// `None` for a group.
    pub fn describe(&mut self, folder: &str, node: &Node) -> Result<Option<Variable>> {
        let Some(document) = &node.array else { return Ok(None) };
        let name = folder.strip_suffix('/').unwrap_or_else(|| self.bare_array_name()).to_owned();
        let ArrayMetadata { shape, data_type, storage } =
            ArrayMetadata::parse(self.root.version(), folder, document)
                .ok_or_else(|| Error::damaged(&self.store.path, format!("{name} has no shape")))?;
        limits::check_dimension_count(&self.store.path, &name, shape.len())?;
        let names =
            anemoi::dimension_names(folder, shape.len()).filter(|_| self.is_anemoi).unwrap_or_else(
                || attributes::dimension_names(document, &node.attributes, shape.len()),
            );
        let (chunks, codecs, route) = match storage {
            Ok(ArrayStorage { chunk_shape, codecs, array }) => {
                (Some(chunk_shape), codecs, Route::Zarr(array.into()))
            }
            Err(reason) => (None, CodecChain::default(), Route::Unreadable { reason }),
        };
        let is_chars = data_type == Some(DataType::Char);
        let mut variable = Variable {
            name,
            dimensions: self.dimensions(names, &shape)?,
            dtype: data_type.filter(|_| !is_chars).map(DataType::stored),
            is_chars,
            attributes: Arc::new(attributes::convert_all(&node.attributes)),
            extent: shape,
            stored_fill: None,
            chunks,
            codecs,
            route,
        };

        attributes::decode_fill_attribute(&mut variable);
        // anemoi names its dimensions as xarray does, but masks nothing.
        let masks_fill_value = !self.is_anemoi && self.has_xarrays_fill_value(node, document);
        match data_type {
            Some(DataType::Number(_)) if masks_fill_value => {
                attributes::mask_fill_value(&mut variable)
            }
            Some(data_type) => attributes::describe_type(&mut variable, data_type),
            None => {}
        }
        Ok(Some(variable))
    }

    /// Whether the array follows xarray's convention for version 2, where the fill value is `_FillValue`.
    fn has_xarrays_fill_value(&self, node: &Node, document: &json::Object) -> bool {
        let fill = json::field(document, "fill_value");
        // Converting a store to version 3 keeps its attributes, but turns the lack of a fill value into 0.
        let is_converted = || {
            json::field(document, "dimension_names").is_null()
                && !node.attributes.contains_key(FILL_VALUE)
                && fill.as_f64() != Some(0.0)
        };
        node.attributes.contains_key(DIMENSION_NAMES)
            && !fill.is_null()
            && (self.root.version() == 2 || is_converted())
    }

    /// `era5.zarr/t2m` holds `t2m`. The name of a whole store, such as `2020.zarr`, names no variable.
    fn bare_array_name(&self) -> &'a str {
        let name = self.store.path.file_name().and_then(|name| name.to_str());
        name.filter(|name| !name.contains(".zarr")).unwrap_or(BARE_ARRAY_NAME)
    }

    /// Axes without names share a dimension if they are equally long, and belong to different arrays.
    fn dimensions(
        &mut self,
        names: Vec<Option<String>>,
        shape: &[usize],
    ) -> Result<Vec<Dimension>> {
        let mut dimensions = Vec::new();
        for (axis, (name, &len)) in names.into_iter().zip(shape).enumerate() {
            let name = name.unwrap_or_else(|| {
                let earlier_equals = shape[..axis].iter().filter(|&&other| other == len).count();
                let next_number = self.unnamed.len();
                let number = self.unnamed.entry((len, earlier_equals)).or_insert(next_number);
                format!("{PHONY_PREFIX}{number}")
            });
            self.check_name(&name)?;
            dimensions.push(Dimension { name, len, unlimited: false });
        }
        Ok(dimensions)
    }

    fn check_name(&self, name: &str) -> Result<()> {
        limits::check_name(name.len() as u64)
            .map_err(|fault| Error::unsupported(&self.store.path, fault))
    }
}
