//! The library path: libnetcdf, through the `netcdf` crate. One lock covers all of its calls.

mod attributes;
mod extra_types;
mod failure;
mod handle;
mod hidden;
mod id;
mod libhdf5;
mod output;
mod precheck;
mod scales;

use std::ops::Range;
use std::path::Path;

use netcdf::AttributeValue;
use netcdf::types::{FloatType, IntType, NcVariableType};

use self::failure::NC_EHDFERR;
use self::handle::Handle;
pub(super) use self::handle::LocalFile;
pub(crate) use self::output::{OutputFile, PlannedFile, PlannedValues, PlannedVariable};
pub(super) use self::precheck::check_for_libnetcdf;
use super::filters::filter_number;
use super::hdf5::UserDefinedVariable;
use crate::codec::CodecChain;
use crate::layout::{Attribute, Dimension, Format, Route, Variable};
use crate::{DType, Element, Error, Result};

/// Refuses a variable that libhdf5 has no filter for.
pub(super) fn check_filters(path: &Path, variable: &Variable) -> Result<()> {
    match variable
        .codecs
        .iter()
        .find(|&&codec| !filter_number(codec).is_some_and(libhdf5::has_filter))
    {
        Some(filter) => Err(Error::MissingFilter {
            path: path.into(),
            name: variable.name.clone(),
            filter: filter.to_string(),
        }),
        None => Ok(()),
    }
}

/// `outer` holds the dimensions that `parent` inherits.
fn describe_groups(
    parent: &netcdf::Group<'_>,
    prefix: &str,
    outer: &[Dimension],
    reason: &str,
    variables: &mut Vec<Variable>,
) -> netcdf::Result<()> {
    let outer: Vec<_> =
        outer.iter().cloned().chain(parent.dimensions().map(|found| dimension(&found))).collect();
    for group in parent.groups() {
        let prefix = format!("{prefix}{}/", group.name());
        let redefined: Vec<String> = group.dimensions().map(|dimension| dimension.name()).collect();
        let inherited: Vec<_> =
            outer.iter().filter(|outer| !redefined.contains(&outer.name)).cloned().collect();
        for variable in group.variables() {
            variables.push(describe(&variable, &prefix, &inherited, reason)?);
        }
        describe_groups(&group, &prefix, &inherited, reason, variables)?;
    }
    Ok(())
}

fn dimension(dimension: &netcdf::Dimension<'_>) -> Dimension {
    Dimension { name: dimension.name(), len: dimension.len(), unlimited: dimension.is_unlimited() }
}

fn describe(
    variable: &netcdf::Variable<'_>,
    prefix: &str,
    outer: &[Dimension],
    reason: &str,
) -> netcdf::Result<Variable> {
    let mut dimensions: Vec<Dimension> = variable.dimensions().iter().map(dimension).collect();
    // The crate knows a dimension to be unlimited only from within the group that defines it.
    for dimension in &mut dimensions {
        dimension.unlimited |=
            outer.iter().any(|outer| outer.unlimited && outer.name == dimension.name);
    }
    let mut attributes = Vec::new();
    for attribute in variable.attributes() {
        match attribute.value() {
            Ok(value) => attributes.push((attribute.name().to_owned(), convert(value))),
            Err(netcdf::Error::TypeUnknown(_)) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(Variable {
        name: format!("{prefix}{}", variable.name()),
        extent: dimensions.iter().map(|dimension| dimension.len).collect(),
        dimensions,
        dtype: numeric_type(&variable.vartype()),
        is_chars: variable.vartype() == NcVariableType::Char,
        attributes: attributes.into(),
        stored_fill: None,
        chunks: variable.chunking()?.filter(|shape| !shape.contains(&0)),
        codecs: CodecChain::default(),
        route: Route::Library { reason: reason.into() },
    })
}

fn numeric_type(kind: &NcVariableType) -> Option<DType> {
    Some(match kind {
        NcVariableType::Int(IntType::I8) => DType::I8,
        NcVariableType::Int(IntType::U8) => DType::U8,
        NcVariableType::Int(IntType::I16) => DType::I16,
        NcVariableType::Int(IntType::U16) => DType::U16,
        NcVariableType::Int(IntType::I32) => DType::I32,
        NcVariableType::Int(IntType::U32) => DType::U32,
        NcVariableType::Int(IntType::I64) => DType::I64,
        NcVariableType::Int(IntType::U64) => DType::U64,
        NcVariableType::Float(FloatType::F32) => DType::F32,
        NcVariableType::Float(FloatType::F64) => DType::F64,
        _ => return None,
    })
}

fn convert(value: AttributeValue) -> Attribute {
    fn numbers<T: Element>(values: &[T]) -> Attribute {
        Attribute::from_number_bytes(
            T::DTYPE,
            bytemuck::cast_slice(values),
            cfg!(target_endian = "big"),
        )
    }
    macro_rules! one_or_many {
        ($($one:ident $many:ident),*) => {
            match value {
                AttributeValue::Str(text) => Attribute::Text(text),
                AttributeValue::Strs(texts) => Attribute::Text(texts.join(" ")),
                $(AttributeValue::$one(value) => numbers(&[value]),
                AttributeValue::$many(values) => numbers(&values),)*
            }
        };
    }
    one_or_many!(
        Schar Schars, Uchar Uchars, Short Shorts, Ushort Ushorts, Int Ints, Uint Uints,
        Longlong Longlongs, Ulonglong Ulonglongs, Float Floats, Double Doubles
    )
}

/// A file that libnetcdf reads.
pub(super) struct LibraryFile(Handle);

impl LibraryFile {
    pub fn open(path: &Path, file: LocalFile) -> Result<Self> {
        let handle = Handle::new(file);
        handle.with(path, "its header", |_| Ok(())).map(|()| Self(handle))
    }

    /// Describes every variable. Each gets the library route, for `reason`. `user_defined` are the
    /// variables that libnetcdf may pass over.
    pub fn variables(
        &self,
        path: &Path,
        format: Format,
        reason: &str,
        user_defined: Vec<UserDefinedVariable>,
    ) -> Result<Vec<Variable>> {
        let mut variables = Vec::new();
        let has_storage = self.0.with(path, "its header", |file| {
            for variable in file.variables() {
                variables.push(describe(&variable, "", &[], reason)?);
            }
            let in_groups = |root| describe_groups(&root, "", &[], reason, &mut variables);
            file.root().map_or(Ok(()), in_groups)?;
            hidden::add_hidden(&mut variables, user_defined, reason);
            Ok(format != Format::Netcdf4
                || libhdf5::add_storage(self.0.absolute(), &mut variables).is_some())
        })?;
        has_storage.then_some(variables).ok_or_else(|| {
            Error::unsupported(path, "libhdf5 cannot tell how its variables are stored")
        })
    }

    pub fn global_attributes(
        &self,
        path: &Path,
        is_wanted: fn(&str) -> bool,
    ) -> Result<Vec<(String, Attribute)>> {
        self.0.with(path, "its global attributes", |file| {
            let wanted = file.attributes().filter(|attribute| is_wanted(attribute.name()));
            wanted.map(|found| Ok((found.name().to_owned(), convert(found.value()?)))).collect()
        })
    }

    /// Reads a box of the stored type, in native byte order.
    pub fn read(
        &self,
        path: &Path,
        variable: &Variable,
        ranges: &[Range<usize>],
        out: &mut [u8],
    ) -> Result<()> {
        // A variable written without fill leaves its unwritten parts of `out` as they are.
        if let Some(dtype) = variable.stored_type() {
            let fill = variable.fill_bytes(dtype, cfg!(target_endian = "big"));
            out[..fill.len()].copy_from_slice(&fill);
            let mut filled = fill.len();
            while filled < out.len() {
                let more = filled.min(out.len() - filled);
                out.copy_within(..more, filled);
                filled += more;
            }
        }
        self.0.with(path, &variable.name, |file| {
            let has_scanned_type = |found: &netcdf::Variable<'_>| {
                variable.is_chars || numeric_type(&found.vartype()) == variable.dtype
            };
            match file.variable(&variable.name).filter(has_scanned_type) {
                Some(found) => found.get_raw_values_into(out, ranges),
                None => libhdf5::read_extra_type(self.0.absolute(), variable, ranges, out)
                    .ok_or(netcdf::Error::Netcdf(NC_EHDFERR)),
            }
        })
    }
}
