//! Reads NetCDF's variables and dimensions out of HDF5's datasets and dimension scales.

use std::collections::HashMap;
use std::sync::Arc;

use hdf5_reader::messages::HdfMessage;
use hdf5_reader::messages::dataspace::DataspaceType;

use super::failure::{Failure, unrecognised};
use super::objects::{AttributeMemo, DatasetHeader, list_datasets};
use super::parser::Parser;
use super::types::{NumericType, is_char, numeric_type};
use crate::codec::CodecChain;
use crate::format::filters::codec_of_filter;
use crate::format::refusal::Refusal;
use crate::layout::{
    Attribute, Dimension, EXTERNAL_DATA, Format, Header, NON_COORDINATE_PREFIX, Route, Variable,
};

/// How the `NAME` of a scale that is only a dimension starts.
const BARE_DIMENSION: &str = "This is a netCDF dimension but not a netCDF variable";

pub(in crate::format) fn read_header(
    parser: &Parser,
    memo: &mut AttributeMemo,
) -> Result<Header, Refusal> {
    parser.parse(|file| {
        let mut objects = list_datasets(file, memo, &parser.meter)?;
        let mut dimensions: HashMap<u64, Dimension> =
            objects.iter().filter_map(DatasetHeader::dimension).collect();
        for object in &objects {
            if object.scales.iter().flatten().flatten().any(|scale| !dimensions.contains_key(scale))
            {
                return Err(Failure::Damage(format!(
                    "a dimension of {} does not exist",
                    object.path()
                )));
            }
        }
        let variables = objects.iter().filter(|object| !object.is_bare_dimension());
        let scales: Vec<Vec<u64>> =
            variables.map(|object| object.scales(&objects)).collect::<Result<_, _>>()?;
        objects.retain(|object| !object.is_bare_dimension());

        // An unlimited dimension is as long as the longest variable along it.
        for (object, scales) in objects.iter().zip(&scales) {
            for (scale, &extent) in scales.iter().zip(&object.space.dims) {
                match dimensions.get_mut(scale) {
                    Some(dimension) if dimension.unlimited => {
                        dimension.len = dimension.len.max(extent as usize)
                    }
                    Some(dimension) if dimension.len == extent as usize => {}
                    _ => {
                        return unrecognised(format!(
                            "{} does not match its dimensions",
                            object.path()
                        ));
                    }
                }
            }
        }
        let variables = objects.into_iter().zip(&scales).map(|(object, scales)| {
            object.into_variable(scales.iter().map(|scale| dimensions[scale].clone()).collect())
        });
        Ok(Header::new(Format::Netcdf4, variables.collect::<Result<_, _>>()?))
    })
}

impl DatasetHeader {
    fn is_scale(&self) -> bool {
        matches!(self.attributes.hidden("CLASS"), Some(Attribute::Text(class)) if class == "DIMENSION_SCALE")
    }

    fn is_bare_dimension(&self) -> bool {
        self.is_scale()
            && matches!(self.attributes.hidden("NAME"), Some(Attribute::Text(name)) if name.starts_with(BARE_DIMENSION))
    }

    /// The dimension that a scale stands for, by its address. An unlimited one starts empty.
    fn dimension(&self) -> Option<(u64, Dimension)> {
        let &len = self.space.dims.first().filter(|_| self.is_scale())?;
        let max = self.space.max_dims.as_ref().and_then(|max| max.first());
        let unlimited = len == 0 || max == Some(&u64::MAX);
        let len = if unlimited { 0 } else { len as usize };
        Some((self.address, Dimension { name: self.name.clone(), len, unlimited }))
    }

    /// The address of the scale of each dimension. They are never matched by size.
    fn scales(&self, all: &[Self]) -> Result<Vec<u64>, Failure> {
        let ndim = self.space.dims.len();
        let with_id = |id| {
            let has_id = |object: &&Self| {
                object.is_scale()
                    && matches!(object.attributes.hidden("_Netcdf4Dimid"), Some(Attribute::Numbers(_, ids)) if ids == &[id])
            };
            all.iter().find(has_id).map(|scale| scale.address)
        };
        let found: Option<Vec<u64>> =
            match (&self.scales, self.attributes.hidden("_Netcdf4Coordinates")) {
                _ if ndim == 0 => Some(Vec::new()),
                _ if ndim == 1 && self.is_scale() => Some(vec![self.address]),
                (Some(lists), _) => {
                    lists.iter().map(|list| (list.len() == 1).then(|| list[0])).collect()
                }
                // A scale cannot have scales, so a coordinate of several dimensions numbers them.
                (None, Some(Attribute::Numbers(_, ids))) => {
                    ids.iter().copied().map(with_id).collect()
                }
                _ => None,
            };
        match found {
            Some(scales) if scales.len() == ndim => Ok(scales),
            _ => {
                unrecognised(format!("{} has no NetCDF dimensions, as in plain HDF5", self.path()))
            }
        }
    }

    fn into_variable(self, dimensions: Vec<Dimension>) -> Result<Variable, Failure> {
        let is_null = self.space.dataspace_type == DataspaceType::Null;
        let numeric = numeric_type(&self.datatype).filter(|_| !is_null);
        let mut fill = None;
        let mut codecs = CodecChain::default();
        let mut reason = None;
        for message in &self.header.messages {
            match message {
                HdfMessage::FilterPipeline(pipeline) => {
                    let filters = pipeline.filters.iter();
                    codecs = filters
                        .map(|filter| codec_of_filter(filter.id, &filter.client_data))
                        .collect();
                }
                HdfMessage::ExternalFiles(_) => reason = Some(EXTERNAL_DATA.to_owned()),
                HdfMessage::FillValue(message) => fill = message.value.as_ref().or(fill),
                _ => {}
            }
        }
        if let Some(filter) = codecs.first_unsupported() {
            reason = Some(format!("it uses the {filter} filter"));
        }
        let dataset = self.path();
        let name = self.name.strip_prefix(NON_COORDINATE_PREFIX).unwrap_or(&self.name);
        Ok(Variable {
            name: [&self.prefix, name].concat(),
            dimensions,
            dtype: numeric.map(|numeric| numeric.dtype),
            is_chars: is_char(&self.datatype) && !is_null,
            stored_fill: numeric.zip(fill).and_then(
                |(NumericType { dtype, is_big_endian }, fill)| {
                    (fill.len() == dtype.size()).then(|| dtype.read(fill, is_big_endian))
                },
            ),
            attributes: Arc::clone(&self.attributes.shown),
            extent: self.space.dims.iter().map(|&len| len as usize).collect(),
            chunks: self.chunks.clone(),
            codecs,
            route: reason.map_or(Route::Hdf5 { dataset }, |reason| Route::Library { reason }),
        })
    }
}
