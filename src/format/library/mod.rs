//! The library path: libnetcdf, through the `netcdf` crate. One lock covers all of its calls.

mod libhdf5;
mod survey;

use std::ops::Range;
use std::path::{Path, PathBuf};

use netcdf::AttributeValue;
use netcdf::types::{FloatType, IntType, NcVariableType};

pub(super) use self::survey::survey;
use super::header::{Attribute, Dimension, Format, Route, Variable};
use super::input::Stamp;
use crate::error::catch_panic;
use crate::{DType, Element, Error, Result};

/// libnetcdf's code for any failure inside HDF5.
const NC_EHDFERR: i32 = -101;

/// Refuses a variable that libhdf5 has no filter for.
pub(super) fn check_filters(path: &Path, variable: &Variable) -> Result<()> {
    match variable.filters.iter().find(|filter| !libhdf5::has_filter(filter.id())) {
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
        outer.iter().cloned().chain(parent.dimensions().map(|d| dimension(&d))).collect();
    for group in parent.groups() {
        let prefix = format!("{prefix}{}/", group.name());
        let own: Vec<String> = group.dimensions().map(|dimension| dimension.name()).collect();
        let inherited: Vec<_> = outer.iter().filter(|d| !own.contains(&d.name)).cloned().collect();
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
        dimension.unlimited |= outer.iter().any(|d| d.unlimited && d.name == dimension.name);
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
        filters: Vec::new(),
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

/// A file that libnetcdf has open.
pub(super) struct LibraryFile {
    file: netcdf::File,
    name: Name,
}

/// libnetcdf takes a file by its name, which may come to mean another than the one that was checked.
struct Name {
    absolute: PathBuf,
    checked: Stamp,
}

impl LibraryFile {
    pub fn open(path: &Path, absolute: &Path, checked: Stamp) -> Result<Self> {
        let name = Name { absolute: absolute.into(), checked };
        let file = name.guard(path, || call(path, "its header", || netcdf::open(absolute)))?;
        Ok(Self { file, name })
    }

    /// Every variable gets the library route, for `reason`.
    pub fn variables(&self, path: &Path, format: Format, reason: &str) -> Result<Vec<Variable>> {
        self.name.guard(path, || self.describe_all(path, format, reason))
    }

    fn describe_all(&self, path: &Path, format: Format, reason: &str) -> Result<Vec<Variable>> {
        let mut variables = Vec::new();
        call(path, "its header", || {
            for variable in self.file.variables() {
                variables.push(describe(&variable, "", &[], reason)?);
            }
            let in_groups = |root| describe_groups(&root, "", &[], reason, &mut variables);
            self.file.root().map_or(Ok(()), in_groups)
        })?;
        if format == Format::Netcdf4 {
            libhdf5::add_storage(&self.name.absolute, &mut variables).ok_or_else(|| {
                Error::unsupported(path, "libhdf5 cannot tell how its variables are stored")
            })?;
        }
        Ok(variables)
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
        let read = || {
            let found = self.file.variable(&variable.name);
            found
                .ok_or_else(|| netcdf::Error::NotFound(variable.name.clone()))?
                .get_raw_values_into(out, ranges)
        };
        self.name.guard(path, || call(path, &variable.name, read))
    }
}

impl Name {
    /// Runs `work` on the file that was checked, or not at all. libhdf5 reads zeros past the end of
    /// one that has shrunk, and can loop on those for ever.
    fn guard<T>(&self, path: &Path, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let check = || {
            let about = self.absolute.metadata().map_err(|cause| Error::io(path, cause))?;
            let now = Stamp::from(about);
            let is_same = now.identity == self.checked.identity && now.len >= self.checked.len;
            is_same.then_some(()).ok_or_else(|| Error::Changed { path: path.into() })
        };
        // The wait for the lock can be long, so it comes first.
        libhdf5::quietly(|| {
            let outcome = check().and_then(|()| work());
            check().and(outcome)
        })
    }
}

/// Runs libnetcdf quietly. The `netcdf` crate reports some failures by panicking.
fn call<T>(path: &Path, what: &str, work: impl FnOnce() -> netcdf::Result<T>) -> Result<T> {
    let cause = match libhdf5::quietly(|| catch_panic("the netcdf crate", || Ok(work()))) {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(netcdf::Error::Netcdf(NC_EHDFERR))) => {
            let fault = format!(
                "libnetcdf cannot read {what} (HDF error); fetch the file again, or, if it is \
                 sound, try HDF5_USE_FILE_LOCKING=FALSE, which some file systems need"
            );
            return Err(Error::damaged(path, fault));
        }
        Ok(Err(netcdf::Error::Netcdf(errno @ 1..))) => {
            return Err(Error::io(path, std::io::Error::from_raw_os_error(errno)));
        }
        Ok(Err(error)) => error,
        Err(panic) => {
            return Err(Error::damaged(path, format!("libnetcdf cannot read {what}: {panic}")));
        }
    };
    Err(Error::unsupported(path, format!("libnetcdf cannot read {what}: {cause}")))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use crate::Error;
    use crate::format::input::Input;

    #[test]
    fn libnetcdf_is_not_given_a_file_that_was_replaced_or_cut_after_its_check() {
        let folder = tempfile::tempdir().unwrap();
        let [path, other] = ["a.nc", "b.nc"].map(|name| folder.path().join(name));
        let copy = |to| fs::copy("tests/fixtures/filters.nc", to).unwrap();
        let replace = || {
            copy(&other);
            fs::rename(&other, &path).unwrap();
        };
        let cut = || fs::File::options().write(true).open(&path).unwrap().set_len(3000).unwrap();
        for change in [&replace as &dyn Fn(), &cut] {
            copy(&path);
            let input = Input::open(&path, &path).unwrap();
            change();
            assert!(matches!(input.library(), Err(Error::Changed { .. })));
        }
    }
}
