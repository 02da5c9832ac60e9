//! Reads a small variable, such as a coordinate, on the calling thread.

use super::cf;
use crate::decode::cpu::{self, Target};
use crate::decode::{Number, Recipe};
use crate::format::{OpenFile, Selection, Source, Workspace, grow};
use crate::{DType, Error, Output, Result};

const PIECE_BYTES: usize = 1 << 20;

/// The decoded values, with NaN for missing.
pub(super) fn decoded(open: &OpenFile, index: usize, valid_range: bool) -> Result<Vec<Number>> {
    const EXACT_BELOW: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
    let variable = &open.file.header.variables[index];
    let recipe = cf::recipe(&open.file, variable, Output::F64, valid_range)?;
    let floats: Vec<f64> = bytemuck::pod_collect_to_vec(&read(open, index, &recipe)?);
    let stored = recipe.stored;
    let is_plain = matches!(stored, DType::I64 | DType::U64) && !cf::is_packed(variable);
    if !is_plain || !floats.iter().any(|value| value.abs() >= EXACT_BELOW) {
        return Ok(floats.into_iter().map(Number::Float).collect());
    }
    // `f64` rounds the largest integers, so those are taken from the stored bits.
    let bits: Vec<u64> = bytemuck::pod_collect_to_vec(&read(open, index, &Recipe::raw(stored))?);
    let exact = |(float, bits): (f64, u64)| {
        if float.is_nan() { Number::Float(float) } else { stored.value_of(bits) }
    };
    Ok(floats.into_iter().zip(bits).map(exact).collect())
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
        return read(open, index, &cf::recipe(file, variable, output, valid_range)?);
    }
    let mut bytes = Vec::new();
    for (at, value) in decoded(open, index, valid_range)?.into_iter().enumerate() {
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
pub(super) fn read(open: &OpenFile, index: usize, recipe: &Recipe) -> Result<Vec<u8>> {
    let shape = open.file.header.variables[index].shape();
    let mut values = Vec::new();
    let bytes = shape.iter().fold(recipe.output.size(), |bytes, &len| bytes.saturating_mul(len));
    let mut target = Target::new(grow(&mut values, bytes)?);
    let (source, pieces) = Source::open(open, index, &[Selection::all(&shape)], PIECE_BYTES)?;
    let (mut buffer, mut workspace) = (Vec::new(), Workspace::default());
    for piece in pieces {
        let stored = grow(&mut buffer, piece.bytes)?;
        source.fetch_alone(&piece, stored, &mut workspace)?;
        cpu::decode(
            recipe,
            source.big_endian(),
            stored,
            piece.blocks.iter().flat_map(|block| block.tiles(0, piece.plane)),
            &mut target,
        );
    }
    Ok(values)
}
