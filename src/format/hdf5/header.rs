//! Reads NetCDF's variables and dimensions out of HDF5's datasets and dimension scales.

use std::sync::Arc;

use foldhash::HashMap;
use hdf5_reader::messages::dataspace::DataspaceType;

use super::failure::{Failure, Gaps, unrecognised};
use super::objects::{DatasetHeader, HeaderMemo, list_datasets};
use super::parser::Parser;
use super::phony::{VariableAxes, assign_dimensions};
use super::plain::check_plain_file;
use super::scales::DimensionId;
use super::types::{NumericType, ValueType};
use crate::format::refusal::Refusal;
use crate::layout::{
    Dimension, EXTERNAL_DATA, Format, Header, NON_COORDINATE_PREFIX, Route, Variable,
};

type Dimensions = HashMap<DimensionId, Dimension>;

/// What the direct path makes of a file in which it has found no damage.
pub(in crate::format) struct Description {
    /// The error says what was not recognised.
    pub header: Result<Header, String>,
    /// The library path needs these, because libnetcdf may skip them. Without a header, only the enums.
    pub user_defined: Vec<UserDefinedVariable>,
    /// Whether some axis is known to have no scale, or several.
    pub is_plain: bool,
}

/// A variable of a user-defined type.
pub(in crate::format) struct UserDefinedVariable {
    /// Among the file's variables.
    pub position: usize,
    /// If its dimensions are not known, their names are empty.
    pub variable: Variable,
}

pub(in crate::format) fn read_header(
    parser: &Parser,
    memo: &mut HeaderMemo,
) -> Result<Description, Refusal> {
    parser.meter.guard(|| {
        let mut gaps = Gaps::default();
        let mut datasets = list_datasets(parser, memo, &mut gaps)?;
        let mut dimensions = list_dimensions(&datasets);
        // After a gap, the scale may be among what was left out.
        if gaps.0.is_none() {
            datasets.iter().try_for_each(|dataset| dataset.check_scales_exist(&dimensions))?;
        }
        let mut variables = list_variables(&datasets, &mut gaps)?;
        let is_plain = variables.iter().any(|VariableAxes { dataset, axes }| {
            axes.contains(&None) || dataset.has_axis_with_several_scales()
        });
        if is_plain {
            // The names of its dimensions depend on the order, and must be those of the library path.
            datasets.sort_by_key(|dataset| dataset.library_order.clone());
            dimensions = list_dimensions(&datasets);
            variables = list_variables(&datasets, &mut gaps)?;
            // Every version of libnetcdf skips these.
            variables.retain(|variable| variable.dataset.value_type != ValueType::Reference);
            gaps.pass_over(check_plain_file(&datasets))?;
        }
        if is_plain && gaps.0.is_none() {
            gaps.pass_over(assign_dimensions(&datasets, &mut variables, &mut dimensions))?;
        }
        describe(&variables, dimensions, gaps, is_plain)
    })
}

fn list_dimensions(datasets: &[DatasetHeader]) -> Dimensions {
    datasets.iter().filter_map(DatasetHeader::dimension).collect()
}

fn list_variables<'a>(
    datasets: &'a [DatasetHeader],
    gaps: &mut Gaps,
) -> Result<Vec<VariableAxes<'a>>, Failure> {
    let mut variables = Vec::new();
    for dataset in datasets.iter().filter(|dataset| !dataset.is_bare_dimension()) {
        let axes = gaps.pass_over(dataset.axis_scales(datasets))?;
        let axes = axes.unwrap_or_else(|| vec![None; dataset.space.dims.len()]);
        variables.push(VariableAxes { dataset, axes });
    }
    Ok(variables)
}

fn describe(
    variables: &[VariableAxes<'_>],
    mut dimensions: Dimensions,
    mut gaps: Gaps,
    is_plain: bool,
) -> Result<Description, Failure> {
    let mut fitted = Vec::new();
    for VariableAxes { dataset, axes } in variables {
        let ids: Option<Vec<DimensionId>> = axes.iter().copied().collect();
        let fit = |ids: Vec<_>| dataset.fit(&ids, &mut dimensions).map(|()| ids);
        fitted.push(gaps.pass_over(ids.map(fit).transpose())?.flatten());
    }

    let mut user_defined = Vec::new();
    let mut described = Vec::new();
    for (position, (VariableAxes { dataset, .. }, ids)) in variables.iter().zip(fitted).enumerate()
    {
        let mut variable = dataset.to_variable(match ids {
            Some(ids) => ids.iter().map(|id| dimensions[id].clone()).collect(),
            None => dataset.unnamed_dimensions(),
        });
        let is_enum = dataset.value_type.numeric().is_some_and(|numeric| numeric.is_enum);
        if is_enum {
            variable.mark_as_enum();
        }
        if is_enum || (dataset.value_type.is_user_defined() && gaps.0.is_none()) {
            user_defined.push(UserDefinedVariable { position, variable: variable.clone() });
        }
        described.push(variable);
    }
    let header = gaps.0.map_or_else(|| Ok(Header::new(Format::Netcdf4, described)), Err);
    Ok(Description { header, user_defined, is_plain })
}

impl DatasetHeader {
    fn check_scales_exist(&self, dimensions: &Dimensions) -> Result<(), Failure> {
        let exists = |&address: &u64| dimensions.contains_key(&DimensionId::Scale(address));
        match self.scales.iter().flatten().flatten().all(exists) {
            true => Ok(()),
            false => Err(Failure::Damage(format!("a dimension of {} does not exist", self.path()))),
        }
    }

    /// Checks the dataset's shape against its dimensions, `ids`. An unlimited dimension is as long as
    /// the longest variable along it.
    fn fit(&self, ids: &[DimensionId], dimensions: &mut Dimensions) -> Result<(), Failure> {
        for (id, &extent) in ids.iter().zip(&self.space.dims) {
            match dimensions.get_mut(id) {
                Some(dimension) if dimension.unlimited => {
                    dimension.len = dimension.len.max(extent as usize)
                }
                Some(dimension) if dimension.len == extent as usize => {}
                _ => return unrecognised(format!("{} does not match its dimensions", self.path())),
            }
        }
        Ok(())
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
