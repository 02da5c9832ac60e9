//! Reads a small variable, such as a coordinate, or a part of one, on the calling thread.

use std::path::Path;

use crate::dataset::cf::packing;
use crate::decode::{Decoding, Number, dense_strides};
use crate::format::{OpenFile, limits, read_slices};
use crate::layout::{Indices, Slice, Variable};
use crate::{DType, Error, Output, Result};

/// `f64` holds every integer below this magnitude exactly.
const EXACT_INTEGER_LIMIT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

/// Reads the decoded values, with NaN for missing. 64-bit integers stay exact.
pub(super) fn read_numbers(
    open: &OpenFile,
    index: usize,
    valid_range: bool,
) -> Result<impl ExactSizeIterator<Item = Number> + use<>> {
    let variable = &open.file.header.variables[index];
    let decoding = packing::decoding(&open.file, variable, Output::F64, valid_range)?;
    let float_bytes = read_bytes(open, index, &decoding)?;
    let len = float_bytes.len() / size_of::<f64>();
    let float_at = move |position| f64::from_bits(u64_at(&float_bytes, position));

    // `f64` rounds the largest integers, so those are taken from the stored bits.
    let stored = decoding.stored;
    let is_plain_64_bit =
        matches!(stored, DType::I64 | DType::U64) && !packing::is_packed(variable);
    let is_rounded =
        is_plain_64_bit && (0..len).any(|position| float_at(position).abs() >= EXACT_INTEGER_LIMIT);
    let stored_bytes =
        if is_rounded { Some(read_bytes(open, index, &Decoding::raw(stored))?) } else { None };

    Ok((0..len).map(move |position| match &stored_bytes {
        Some(bytes) if !float_at(position).is_nan() => stored.value_of(u64_at(bytes, position)),
        _ => Number::Float(float_at(position)),
    }))
}

fn u64_at(bytes: &[u8], position: usize) -> u64 {
    bytemuck::pod_read_unaligned(&bytes[8 * position..][..8])
}

/// Reads the decoded values as the bytes of `dtype`. An integer type must hold each value exactly.
pub(crate) fn read_as(
    open: &OpenFile,
    index: usize,
    dtype: DType,
    valid_range: bool,
) -> Result<Vec<u8>> {
    let file = &open.file;
    let variable = &file.header.variables[index];
    let floats = [Output::F32, Output::F64, Output::F16, Output::Bf16];
    if let Some(output) = floats.into_iter().find(|output| output.decoded_type() == Some(dtype)) {
        return read_bytes(open, index, &packing::decoding(file, variable, output, valid_range)?);
    }
    let mut bytes = Vec::new();
    for (position, value) in read_numbers(open, index, valid_range)?.enumerate() {
        let bits = dtype.bits_of(value).ok_or_else(|| {
            let name = &variable.name;
            let value = value.as_f64();
            let detail = format!("{name}[{position}] is {value}, which {dtype} cannot hold");
            Error::mismatch(&file.path, detail)
        })?;
        bytes.extend(dtype.bytes_of(bits, cfg!(target_endian = "big")));
    }
    Ok(bytes)
}

/// Reads all values, as bytes of the decoding's output type.
pub(crate) fn read_bytes(open: &OpenFile, index: usize, decoding: &Decoding) -> Result<Vec<u8>> {
    check_len(open, index, 0)?;
    let shape = open.file.header.variables[index].shape();
    read_slices(open, index, decoding, shape.into_iter().map(Slice::all).collect())
}

/// Reads the decoded values at some indices of each axis, with NaN for missing. Each of `dimensions` is one
/// of the result's, and lists the stored axes that it runs along together. Every stored axis occurs once.
pub(crate) fn read_points(
    open: &OpenFile,
    index: usize,
    dimensions: &[Vec<(usize, Indices)>],
    valid_range: bool,
) -> Result<Vec<f64>> {
    let file = &open.file;
    let variable = &file.header.variables[index];
    let decoding = packing::decoding(file, variable, Output::F64, valid_range)?;
    // Neither the points, which may repeat, nor the box around them may be too many to read.
    let check_shape = |shape: &[usize]| {
        let mut part = Variable::clone(variable);
        for (axis, dimension) in part.dimensions.iter_mut().enumerate() {
            dimension.len = shape.get(axis).copied().unwrap_or(1);
        }
        limits::check_axis(&file.path, file.bytes(), &part, 0).map(|()| part.elements())
    };
    let shape: Vec<usize> = dimensions.iter().map(|axes| axes[0].1.len()).collect();
    let len = check_shape(&shape)?;
    if len == 0 {
        return Ok(Vec::new());
    }
    let mut slices = vec![Slice::all(0); variable.dimensions.len()];
    for (axis, indices) in dimensions.iter().flatten() {
        slices[*axis] = slice_around(indices);
    }
    let box_shape: Vec<usize> = slices.iter().map(|slice| slice.count).collect();
    check_shape(&box_shape)?;

    let bytes = read_slices(open, index, &decoding, slices.clone())?;
    let strides = dense_strides(&box_shape, 1);
    let offsets_along = |axes: &Vec<(usize, Indices)>| {
        let mut offsets = vec![0; axes[0].1.len()];
        for (axis, indices) in axes {
            let Slice { start, stride, .. } = slices[*axis];
            for (offset, point) in offsets.iter_mut().zip(indices.iter()) {
                *offset += (point - start) / stride * strides[*axis] as usize;
            }
        }
        offsets
    };
    let offsets: Vec<_> = dimensions.iter().rev().map(offsets_along).collect();
    let value_at = |mut position: usize| {
        let mut element = 0;
        for along_axis in &offsets {
            element += along_axis[position % along_axis.len()];
            position /= along_axis.len();
        }
        f64::from_bits(u64_at(&bytes, element))
    };
    try_collect(&file.path, (0..len).map(value_at))
}

/// Evenly spaced indices that include all of `indices`, which must not be empty.
fn slice_around(indices: &Indices) -> Slice {
    let slices: Vec<Slice> = indices.runs().map(|(_, run)| run.slice).collect();
    if let [only] = slices[..] {
        return only;
    }
    let start = indices.iter().min().unwrap_or(0);
    Slice::new(start, indices.iter().max().unwrap_or(0) + 1 - start, 1)
}

/// Refuses a variable that is too long to read whole, on top of `values_read` values of others.
pub(super) fn check_len(open: &OpenFile, index: usize, values_read: usize) -> Result<()> {
    let file = &open.file;
    limits::check_axis(&file.path, file.bytes(), &file.header.variables[index], values_read)
}

/// Collects values whose number the file at `path` decides. A failed allocation is an error.
pub(super) fn try_collect<T>(
    path: &Path,
    values: impl ExactSizeIterator<Item = T>,
) -> Result<Vec<T>> {
    let len = values.len();
    let mut collected = Vec::new();
    collected
        .try_reserve_exact(len)
        .map_err(|_| Error::out_of_host_memory(len * size_of::<T>()).for_file(path))?;
    collected.extend(values);
    Ok(collected)
}
