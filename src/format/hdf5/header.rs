//! Reads NetCDF's variables and dimensions out of HDF5's datasets and dimension scales.

use std::sync::Arc;

use foldhash::HashMap;
use hdf5_reader::messages::dataspace::{DataspaceType, UNLIMITED};

use super::failure::{Failure, Gaps, unrecognised};
use super::objects::{DatasetHeader, HeaderMemo, list_datasets};
use super::parser::Parser;
use super::types::NumericType;
use crate::format::refusal::Refusal;
use crate::layout::{
    Attribute, Dimension, EXTERNAL_DATA, Format, Header, NON_COORDINATE_PREFIX, Route, Variable,
};

/// How the `NAME` of a scale that is only a dimension starts.
const BARE_DIMENSION: &str = "This is a netCDF dimension but not a netCDF variable";

/// What the direct path makes of a file in which it has found no damage.
pub(in crate::format) struct Description {
    /// The error says what was not recognised.
    pub header: Result<Header, String>,
    /// The library path needs these also without a header, because libnetcdf may pass over them.
    pub enums: Vec<EnumVariable>,
}

pub(in crate::format) struct EnumVariable {
    /// Among the file's variables.
    pub position: usize,
    /// If it has no NetCDF dimensions, their names are empty.
    pub variable: Variable,
}

pub(in crate::format) fn read_header(
    parser: &Parser,
    memo: &mut HeaderMemo,
) -> Result<Description, Refusal> {
    parser.meter.guard(|| {
        let mut gaps = Gaps::default();
        let objects = list_datasets(parser, memo, &mut gaps)?;
        let mut dimensions: HashMap<u64, Dimension> =
            objects.iter().filter_map(DatasetHeader::dimension).collect();
        // After a gap, the scale may be among what was left out.
        if gaps.0.is_none() {
            objects.iter().try_for_each(|object| object.check_scales_exist(&dimensions))?;
        }
        let variables = || objects.iter().filter(|object| !object.is_bare_dimension());
        let mut scales = Vec::new();
        for object in variables() {
            let fit = |scales: Vec<u64>| object.fit(&scales, &mut dimensions).map(|()| scales);
            scales.push(gaps.pass_over(object.scales(&objects).and_then(fit))?);
        }

        let mut enums = Vec::new();
        let mut described = Vec::new();
        for (position, (object, scales)) in variables().zip(scales).enumerate() {
            let mut variable = object.to_variable(match scales {
                Some(scales) => scales.iter().map(|scale| dimensions[scale].clone()).collect(),
                None => object.unnamed_dimensions(),
            });
            if object.value_type.numeric().is_some_and(|numeric| numeric.is_enum) {
                variable.mark_as_enum();
                enums.push(EnumVariable { position, variable: variable.clone() });
            }
            described.push(variable);
        }
        let header = gaps.0.map_or_else(|| Ok(Header::new(Format::Netcdf4, described)), Err);
        Ok(Description { header, enums })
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
        let unlimited = len == 0 || self.is_unlimited(0);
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

    fn check_scales_exist(&self, dimensions: &HashMap<u64, Dimension>) -> Result<(), Failure> {
        match self.scales.iter().flatten().flatten().all(|scale| dimensions.contains_key(scale)) {
            true => Ok(()),
            false => Err(Failure::Damage(format!("a dimension of {} does not exist", self.path()))),
        }
    }

    /// Checks the dataset's shape against the dimensions of its `scales`. An unlimited dimension is
    /// as long as the longest variable along it.
    fn fit(&self, scales: &[u64], dimensions: &mut HashMap<u64, Dimension>) -> Result<(), Failure> {
        for (scale, &extent) in scales.iter().zip(&self.space.dims) {
            match dimensions.get_mut(scale) {
                Some(dimension) if dimension.unlimited => {
                    dimension.len = dimension.len.max(extent as usize)
                }
                Some(dimension) if dimension.len == extent as usize => {}
                _ => return unrecognised(format!("{} does not match its dimensions", self.path())),
            }
        }
        Ok(())
    }

    fn is_unlimited(&self, axis: usize) -> bool {
        self.space.max_dims.as_ref().is_some_and(|max| max[axis] == UNLIMITED)
    }

    fn unnamed_dimensions(&self) -> Vec<Dimension> {
        let dimension = |(axis, &len): (usize, &u64)| Dimension {
            name: String::new(),
            len: len as usize,
            unlimited: self.is_unlimited(axis),
        };
        self.space.dims.iter().enumerate().map(dimension).collect()
    }

    fn to_variable(&self, dimensions: Vec<Dimension>) -> Variable {
        let is_null = self.space.dataspace_type == DataspaceType::Null;
        let numeric = self.value_type.numeric().filter(|_| !is_null);
        let route = match self.object.codecs.first_unsupported() {
            Some(filter) => Route::Library { reason: format!("it uses the {filter} filter") },
            None if self.object.has_external_data => {
                Route::Library { reason: EXTERNAL_DATA.into() }
            }
            None => Route::Hdf5 { dataset: self.path() },
        };
        let name = self.name.strip_prefix(NON_COORDINATE_PREFIX).unwrap_or(&self.name);
        Variable {
            name: [&self.prefix, name].concat(),
            dimensions,
            dtype: numeric.map(|numeric| numeric.dtype),
            is_chars: self.value_type.is_char() && !is_null,
            stored_fill: numeric.zip(self.object.fill.as_ref()).and_then(
                |(NumericType { dtype, is_big_endian, .. }, fill)| {
                    (fill.len() == dtype.size()).then(|| dtype.read(fill, is_big_endian))
                },
            ),
            attributes: Arc::clone(&self.attributes.shown),
            extent: self.space.dims.iter().map(|&len| len as usize).collect(),
            chunks: self.chunks.clone(),
            codecs: self.object.codecs.clone(),
            route,
        }
    }
}
