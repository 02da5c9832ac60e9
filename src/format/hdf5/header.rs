//! Reads NetCDF's variables and dimensions out of HDF5's datasets and dimension scales.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use hdf5_reader::group::Group;
use hdf5_reader::messages::HdfMessage;
use hdf5_reader::messages::dataspace::DataspaceType;
use hdf5_reader::reference::read_object_references;
use hdf5_reader::{Dataset, Datatype, Hdf5File, StringSize};

use super::{Failure, decline, numeric_type, with_file};
use crate::format::Refusal;
use crate::format::filters::Filter;
use crate::format::header::{
    Attribute, Dimension, Format, Header, NON_COORDINATE_PREFIX, Route, Variable,
};

/// How the `NAME` of a scale that is only a dimension starts.
const BARE_DIMENSION: &str = "This is a netCDF dimension but not a netCDF variable";

/// Attributes that hold the NetCDF model together, and that libnetcdf does not show.
const BOOKKEEPING: [&str; 5] =
    ["CLASS", "NAME", "REFERENCE_LIST", "_Netcdf4Coordinates", "_Netcdf4Dimid"];

pub(in crate::format) fn read_header(
    path: &Path,
    file: &Arc<File>,
    len: u64,
) -> Result<Header, Refusal> {
    with_file(path, file, len, |file| {
        let root = file.root_group()?;
        let objects = objects(&root)?;
        let variables: Vec<&Object> =
            objects.iter().filter(|object| !object.is_bare_dimension()).collect();
        let scales: Vec<Vec<u64>> = variables
            .iter()
            .map(|object| object.scales(&root, &objects))
            .collect::<Result<_, _>>()?;

        let mut dimensions: HashMap<u64, Dimension> =
            objects.iter().filter_map(Object::dimension).collect();
        // An unlimited dimension is as long as the longest variable along it.
        for (object, scales) in variables.iter().zip(&scales) {
            for (scale, &extent) in scales.iter().zip(object.dataset.shape()) {
                match dimensions.get_mut(scale) {
                    Some(dimension) if dimension.unlimited => {
                        dimension.len = dimension.len.max(extent as usize)
                    }
                    Some(dimension) if dimension.len == extent as usize => {}
                    _ => return decline(format!("{} does not match its dimensions", object.path)),
                }
            }
        }
        let variables = variables.iter().zip(&scales).map(|(object, scales)| {
            object.variable(file, scales.iter().map(|scale| dimensions[scale].clone()).collect())
        });
        Ok(Header { format: Format::Netcdf4, variables: variables.collect::<Result<_, _>>()? })
    })
}

/// A dataset: a variable, a dimension, or both.
struct Object {
    path: String,
    dataset: Dataset,
    attributes: Vec<(String, Attribute)>,
    /// The undecoded references to its dimension scales.
    dimension_list: Option<Vec<u8>>,
}

/// Every dataset, group by group.
fn objects(root: &Group) -> Result<Vec<Object>, Failure> {
    let mut objects = Vec::new();
    let mut seen = HashSet::new();
    let mut pending = vec![(String::new(), root.clone())];
    while let Some((prefix, group)) = pending.pop() {
        if !seen.insert(group.address()) {
            return decline("a group is linked from two places");
        }
        let (groups, datasets) = group.members()?;
        for dataset in datasets {
            objects.push(Object::new(format!("{prefix}{}", dataset.name()), dataset)?);
        }
        pending.extend(
            groups.into_iter().rev().map(|group| (format!("{prefix}{}/", group.name()), group)),
        );
    }
    Ok(objects)
}

impl Object {
    fn new(path: String, dataset: Dataset) -> Result<Self, Failure> {
        let (mut attributes, mut dimension_list) = (Vec::new(), None);
        for attribute in dataset.attributes() {
            let value = match (&attribute.datatype, &attribute.decoded_strings) {
                _ if attribute.name == "DIMENSION_LIST" => {
                    dimension_list = Some(attribute.raw_data);
                    continue;
                }
                (_, Some(strings)) => Attribute::Text(strings.join(" ")),
                (Datatype::String { size: StringSize::Fixed(len), .. }, _) => {
                    Attribute::from_texts(attribute.raw_data.chunks((*len).max(1) as usize))
                }
                (datatype, _) => match numeric_type(datatype) {
                    Some((dtype, big_endian)) => {
                        Attribute::from_number_bytes(dtype, &attribute.raw_data, big_endian)
                    }
                    // Leaving out an attribute that bears on the values would change them.
                    None if dataset_is_numeric(&dataset)
                        && Attribute::bears_on_values(&attribute.name) =>
                    {
                        return decline(format!("{path}:{} has an unusual type", attribute.name));
                    }
                    None => continue,
                },
            };
            attributes.push((attribute.name, value));
        }
        Ok(Self { path, dataset, attributes, dimension_list })
    }

    fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.attributes.iter().find(|(key, _)| key == name).map(|(_, value)| value)
    }

    fn is_scale(&self) -> bool {
        matches!(self.attribute("CLASS"), Some(Attribute::Text(class)) if class == "DIMENSION_SCALE")
    }

    fn is_bare_dimension(&self) -> bool {
        self.is_scale()
            && matches!(self.attribute("NAME"), Some(Attribute::Text(name)) if name.starts_with(BARE_DIMENSION))
    }

    /// The dimension that a scale stands for, by its address. An unlimited one starts empty.
    fn dimension(&self) -> Option<(u64, Dimension)> {
        let &len = self.dataset.shape().first().filter(|_| self.is_scale())?;
        let unlimited =
            len == 0 || self.dataset.max_dims().is_some_and(|max| max.first() == Some(&u64::MAX));
        let (name, len) =
            (self.dataset.name().to_owned(), if unlimited { 0 } else { len as usize });
        Some((self.dataset.address(), Dimension { name, len, unlimited }))
    }

    /// The address of the scale of each dimension. They are never matched by size.
    fn scales(&self, root: &Group, all: &[Self]) -> Result<Vec<u64>, Failure> {
        let rank = self.dataset.ndim();
        let found: Option<Vec<u64>> = match (&self.dimension_list, self.attribute("_Netcdf4Coordinates")) {
            _ if rank == 0 => Some(Vec::new()),
            _ if rank == 1 && self.is_scale() => Some(vec![self.dataset.address()]),
            (Some(list), _) => {
                let size = root.offset_size();
                let mut scales = Vec::new();
                for entry in list.chunks_exact(8 + usize::from(size)) {
                    let references = root.resolve_vlen_reference_bytes(entry, size.into())?;
                    let references = read_object_references(&references, size)?;
                    scales.push((references.len() == 1).then(|| references[0]));
                }
                scales.into_iter().collect()
            }
            // A scale cannot have scales, so a coordinate of several dimensions numbers them.
            (None, Some(Attribute::Numbers(_, ids))) => ids
                .iter()
                .map(|id| {
                    let has_id = |object: &&Self| {
                        object.is_scale()
                            && matches!(object.attribute("_Netcdf4Dimid"), Some(Attribute::Numbers(_, own)) if own == &[*id])
                    };
                    all.iter().find(has_id).map(|scale| scale.dataset.address())
                })
                .collect(),
            _ => None,
        };
        match found {
            Some(scales) if scales.len() == rank => Ok(scales),
            _ => decline(format!("{} has no NetCDF dimensions, as in plain HDF5", self.path)),
        }
    }

    fn variable(&self, file: &Hdf5File, dimensions: Vec<Dimension>) -> Result<Variable, Failure> {
        let mut numeric = numeric_type(self.dataset.dtype());
        let mut fill = None;
        let mut filters = Vec::new();
        let mut reason = None;
        for message in &file.get_or_parse_header(self.dataset.address())?.messages {
            match message {
                HdfMessage::FilterPipeline(pipeline) => {
                    filters = pipeline
                        .filters
                        .iter()
                        .map(|f| Filter::new(f.id, &f.client_data))
                        .collect();
                }
                HdfMessage::ExternalFiles(_) => {
                    reason = Some("its data lies in other files".to_owned())
                }
                HdfMessage::Dataspace(space) if space.dataspace_type == DataspaceType::Null => {
                    numeric = None
                }
                HdfMessage::FillValue(message) => fill = message.value.clone().or(fill),
                _ => {}
            }
        }
        if let Some(filter) = filters.iter().find(|filter| matches!(filter, Filter::Other(_))) {
            reason = Some(format!("it uses the {filter} filter"));
        }
        let chunks: Option<Vec<usize>> =
            self.dataset.chunks().map(|shape| shape.iter().map(|&n| n as usize).collect());
        if chunks
            .as_ref()
            .is_some_and(|shape| shape.len() != dimensions.len() || shape.contains(&0))
        {
            return decline(format!("the chunks of {} do not match its dimensions", self.path));
        }
        let (group, name) = self.path.split_at(self.path.len() - self.dataset.name().len());
        let shown =
            self.attributes.iter().filter(|(name, _)| !BOOKKEEPING.contains(&name.as_str()));
        Ok(Variable {
            name: format!("{group}{}", name.strip_prefix(NON_COORDINATE_PREFIX).unwrap_or(name)),
            dimensions,
            dtype: numeric.map(|(dtype, _)| dtype),
            stored_fill: numeric.zip(fill).and_then(|((dtype, big_endian), fill)| {
                (fill.len() == dtype.size()).then(|| dtype.read(&fill, big_endian))
            }),
            attributes: shown.cloned().collect(),
            extent: self.dataset.shape().iter().map(|&len| len as usize).collect(),
            chunks,
            filters,
            route: reason.map_or_else(
                || Route::Hdf5 { dataset: self.path.clone() },
                |reason| Route::Library { reason },
            ),
        })
    }
}

fn dataset_is_numeric(dataset: &Dataset) -> bool {
    numeric_type(dataset.dtype()).is_some()
}
