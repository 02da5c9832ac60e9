//! Reads a small variable, such as a coordinate, on the calling thread.

use std::path::Path;

use super::cf;
use crate::decode::{Decoding, Number};
use crate::format::{OpenFile, limits, read_slices};
use crate::layout::Slice;
use crate::{DType, Error, Output, Result};

/// The decoded values, with NaN for missing.
pub(super) fn decoded(
    open: &OpenFile,
    index: usize,
    valid_range: bool,
) -> Result<impl ExactSizeIterator<Item = Number> + use<>> {
    const EXACT_BELOW: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
    let variable = &open.file.header.variables[index];
    let decoding = cf::decoding(&open.file, variable, Output::F64, valid_range)?;
    let floats = read(open, index, &decoding)?;
    let word = |bytes: &[u8], at: usize| bytemuck::pod_read_unaligned(&bytes[8 * at..][..8]);
    let (positions, float) = (0..floats.len() / 8, move |at| f64::from_bits(word(&floats, at)));
    let stored = decoding.stored;
    let is_plain = matches!(stored, DType::I64 | DType::U64) && !cf::is_packed(variable);
    // `f64` rounds the largest integers, so those are taken from the stored bits.
    let is_rounded = is_plain && positions.clone().any(|at| float(at).abs() >= EXACT_BELOW);
    let bits = is_rounded.then(|| read(open, index, &Decoding::raw(stored))).transpose()?;
    Ok(positions.map(move |at| match &bits {
        Some(bits) if !float(at).is_nan() => stored.value_of(word(bits, at)),
        _ => Number::Float(float(at)),
    }))
}

/// Collects as many values as a file asks for, with an error where there is no memory for them.
pub(super) fn collect<T>(path: &Path, values: impl ExactSizeIterator<Item = T>) -> Result<Vec<T>> {
    let (mut all, len) = (Vec::new(), values.len());
    all.try_reserve_exact(len)
        .map_err(|_| Error::out_of_host_memory(len * size_of::<T>()).for_file(path))?;
    all.extend(values);
    Ok(all)
}

/// Refuses a variable that is too long to be read whole, after `before` values of others.
pub(super) fn check_len(open: &OpenFile, index: usize, before: usize) -> Result<()> {
    let (file, variable) = (&open.file, &open.file.header.variables[index]);
    limits::check_axis(&file.path, file.bytes(), variable, before)
}

/// The bytes of the decoded values as `dtype`. An integer type must hold each of them exactly.
pub(super) fn converted(
    open: &OpenFile,
    index: usize,
    dtype: DType,
    valid_range: bool,
) -> Result<Vec<u8>> {
    let (file, variable) = (&open.file, &open.file.header.variables[index]);
    let floats = [Output::F32, Output::F64, Output::F16, Output::Bf16];
    if let Some(output) = floats.into_iter().find(|output| output.decoded_type() == Some(dtype)) {
        return read(open, index, &cf::decoding(file, variable, output, valid_range)?);
    }
    let mut bytes = Vec::new();
    for (at, value) in decoded(open, index, valid_range)?.enumerate() {
        let bits = dtype.bits_of(value).ok_or_else(|| {
            let (name, value) = (&variable.name, value.as_f64());
            Error::mismatch(
                &file.path,
                format!("{name}[{at}] is {value}, which {dtype} cannot hold"),
            )
        })?;
        bytes.extend(dtype.bytes_of(bits, cfg!(target_endian = "big")));
    }
    Ok(bytes)
}

/// The bytes of all values.
pub(super) fn read(open: &OpenFile, index: usize, decoding: &Decoding) -> Result<Vec<u8>> {
    check_len(open, index, 0)?;
    let shape = open.file.header.variables[index].shape();
    read_slices(open, index, decoding, shape.into_iter().map(Slice::all).collect())
}
