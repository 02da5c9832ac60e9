//! Writes a NetCDF-4 file.

use std::io;
use std::path::{Path, PathBuf};

use netcdf::types::{FloatType, IntType, NcVariableType};
use netcdf::{AttributeValue, FileMut, NcTypeDescriptor, VariableMut};

use super::failure::attempt;
use super::libhdf5;
use crate::decode::Number;
use crate::layout::{Attribute, Dimension};
use crate::{DType, Error, Result};

/// The elements that a chunk aims for. A grid that has more is one chunk.
const CHUNK_LEN: usize = 1 << 18;
/// The most elements in a chunk: a quarter of HDF5's limit of 4 GiB, for `f64`.
const MAX_CHUNK_LEN: usize = 1 << 27;

/// All of a file but the values that are written later. Its steps lie along its one unlimited dimension.
#[derive(Default)]
pub(crate) struct PlannedFile {
    pub dimensions: Vec<Dimension>,
    pub attributes: Vec<(String, Attribute)>,
    pub variables: Vec<PlannedVariable>,
}

pub(crate) struct PlannedVariable {
    pub name: String,
    pub dimensions: Vec<String>,
    pub attributes: Vec<(String, Attribute)>,
    pub values: PlannedValues,
}

#[derive(PartialEq)]
pub(crate) enum PlannedValues {
    /// The bits of `f64` values, so that NaN equals itself. The type must hold each.
    Numbers(DType, Vec<u64>),
    Texts(Vec<String>),
    /// [`OutputFile::write`] takes them.
    Later(DType),
}

impl PlannedValues {
    pub fn numbers(dtype: DType, values: Vec<f64>) -> Self {
        Self::Numbers(dtype, bytemuck::cast_vec(values))
    }
}

impl PlannedFile {
    /// Creates the file, in place of any other.
    pub fn create(self, path: &Path) -> Result<OutputFile> {
        // libnetcdf would take a relative path that has a colon for a URL.
        let absolute = std::path::absolute(path).map_err(|cause| Error::io(path, cause))?;
        // libnetcdf gives "permission denied" for every cause.
        std::fs::File::create(&absolute).map_err(|cause| Error::io(path, cause))?;
        let file = call(path, || netcdf::create(&absolute))?;
        let mut output = OutputFile { path: path.into(), file: Some(file), plan: self };
        let OutputFile { file, plan, .. } = &mut output;
        call(path, || file.iter_mut().try_for_each(|file| plan.define(file)))?;
        Ok(output)
    }

    fn define(&self, file: &mut FileMut) -> netcdf::Result<()> {
        for Dimension { name, len, unlimited } in &self.dimensions {
            file.add_dimension(name, if *unlimited { 0 } else { *len })?;
        }
        for (name, value) in &self.attributes {
            file.add_attribute(name, attribute_value(value))?;
        }
        self.variables.iter().try_for_each(|variable| self.add_variable(file, variable))
    }

    fn add_variable(&self, file: &mut FileMut, planned: &PlannedVariable) -> netcdf::Result<()> {
        let dimensions: Vec<&str> = planned.dimensions.iter().map(String::as_str).collect();
        let kind = match planned.values {
            PlannedValues::Numbers(dtype, _) | PlannedValues::Later(dtype) => variable_type(dtype),
            PlannedValues::Texts(_) => NcVariableType::String,
        };
        let mut variable = file.add_variable_with_type(&planned.name, &dimensions, &kind)?;
        let shape = self.shape_of(planned);
        if self.has_steps(planned) {
            variable.set_chunking(&chunk_shape(&shape))?;
        }
        for (name, value) in &planned.attributes {
            variable.put_attribute(name, attribute_value(value))?;
        }
        match &planned.values {
            PlannedValues::Numbers(_, bits) => {
                put_from(&mut variable, &shape, 0, bytemuck::cast_slice::<_, f64>(bits))
            }
            PlannedValues::Texts(texts) => texts
                .iter()
                .enumerate()
                .try_for_each(|(index, text)| variable.put_string(text, index)),
            PlannedValues::Later(_) => Ok(()),
        }
    }

    fn dimensions_of<'a>(
        &'a self,
        variable: &'a PlannedVariable,
    ) -> impl Iterator<Item = &'a Dimension> {
        let find = |name: &String| self.dimensions.iter().find(|dimension| dimension.name == *name);
        variable.dimensions.iter().filter_map(find)
    }

    fn shape_of(&self, variable: &PlannedVariable) -> Vec<usize> {
        self.dimensions_of(variable).map(|dimension| dimension.len).collect()
    }

    fn has_steps(&self, variable: &PlannedVariable) -> bool {
        self.dimensions_of(variable).any(|dimension| dimension.unlimited)
    }
}

/// A file that is being written. If it is dropped before [`Self::close`], it is incomplete.
pub(crate) struct OutputFile {
    path: PathBuf,
    /// `None` once it is closed.
    file: Option<FileMut>,
    plan: PlannedFile,
}

impl OutputFile {
    /// Writes whole steps of a planned variable, from `first_step` on, or all of one that has no steps.
    pub fn write<T: NcTypeDescriptor>(
        &mut self,
        name: &str,
        first_step: usize,
        values: &[T],
    ) -> Result<()> {
        let planned = self.plan.variables.iter().find(|planned| planned.name == name);
        let shape = planned.map_or(Vec::new(), |planned| self.plan.shape_of(planned));
        call(&self.path, || {
            let variable = self.file.as_mut().and_then(|file| file.variable_mut(name));
            let mut variable = variable.ok_or_else(|| netcdf::Error::NotFound(name.into()))?;
            put_from(&mut variable, &shape, first_step, values)
        })
    }

    pub fn close(mut self) -> Result<()> {
        let file = self.file.take();
        call(&self.path, || file.map_or(Ok(()), FileMut::close))
    }
}

impl Drop for OutputFile {
    fn drop(&mut self) {
        libhdf5::quietly(|| drop(self.file.take()));
    }
}

/// Every failure becomes an [`Error::Io`], with the system's cause if there is one.
fn call<T>(path: &Path, work: impl FnOnce() -> netcdf::Result<T>) -> Result<T> {
    libhdf5::quietly(|| attempt(work)).map_err(|failure| Error::io(path, io::Error::from(failure)))
}

/// Writes `values` from an index of the first dimension on.
fn put_from<T: NcTypeDescriptor>(
    variable: &mut VariableMut<'_>,
    shape: &[usize],
    first: usize,
    values: &[T],
) -> netcdf::Result<()> {
    let Some((_, inner)) = shape.split_first() else { return variable.put_values(values, ..) };
    let count = values.len() / inner.iter().product::<usize>().max(1);
    let ranges: Vec<_> =
        std::iter::once(first..first + count).chain(inner.iter().map(|&len| 0..len)).collect();
    if values.is_empty() { Ok(()) } else { variable.put_values(values, &*ranges) }
}

/// Whole grids where those are large, and otherwise several levels or steps.
fn chunk_shape(shape: &[usize]) -> Vec<usize> {
    let mut chunk = vec![1; shape.len()];
    let mut len = 1;
    for axis in (0..shape.len()).rev() {
        let is_of_grid = axis > 0 && axis + 2 >= shape.len();
        let max_len = if is_of_grid { MAX_CHUNK_LEN } else { CHUNK_LEN };
        chunk[axis] = shape[axis].min(max_len / len).max(1);
        len *= chunk[axis];
    }
    chunk
}

/// NetCDF has no floats of 16 bits, so those are widened.
fn variable_type(dtype: DType) -> NcVariableType {
    match dtype {
        DType::I8 => NcVariableType::Int(IntType::I8),
        DType::U8 => NcVariableType::Int(IntType::U8),
        DType::I16 => NcVariableType::Int(IntType::I16),
        DType::U16 => NcVariableType::Int(IntType::U16),
        DType::I32 => NcVariableType::Int(IntType::I32),
        DType::U32 => NcVariableType::Int(IntType::U32),
        DType::I64 => NcVariableType::Int(IntType::I64),
        DType::U64 => NcVariableType::Int(IntType::U64),
        DType::F32 | DType::F16 | DType::Bf16 => NcVariableType::Float(FloatType::F32),
        DType::F64 => NcVariableType::Float(FloatType::F64),
    }
}

fn attribute_value(attribute: &Attribute) -> AttributeValue {
    let (dtype, numbers) = match attribute {
        Attribute::Text(text) => return text.as_str().into(),
        Attribute::Numbers(dtype, numbers) => (dtype, numbers),
    };
    macro_rules! as_type {
        ($type:ty) => {{
            let convert = |number: &Number| match *number {
                Number::Int(value) => value as $type,
                Number::Float(value) => value as $type,
            };
            numbers.iter().map(convert).collect::<Vec<$type>>().into()
        }};
    }
    match dtype {
        DType::I8 => as_type!(i8),
        DType::U8 => as_type!(u8),
        DType::I16 => as_type!(i16),
        DType::U16 => as_type!(u16),
        DType::I32 => as_type!(i32),
        DType::U32 => as_type!(u32),
        DType::I64 => as_type!(i64),
        DType::U64 => as_type!(u64),
        DType::F32 | DType::F16 | DType::Bf16 => as_type!(f32),
        DType::F64 => as_type!(f64),
    }
}
