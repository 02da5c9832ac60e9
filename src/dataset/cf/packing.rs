//! Turns a variable's packing and masking attributes into a [`Decoding`].
//!
//! docs/formats.md states the rules.

use crate::decode::{Decoding, Number, Unpacking};
use crate::format::FileMetadata;
use crate::layout::{Attribute, Variable};
use crate::{DType, Error, Output, Result};

const SCALE: &str = "scale_factor";
const OFFSET: &str = "add_offset";

/// The decoding of one of `file`'s variables. With `valid_range`, values outside it are missing.
pub(crate) fn decoding(
    file: &FileMetadata,
    variable: &Variable,
    output: Output,
    valid_range: bool,
) -> Result<Decoding> {
    let declared = file.numeric_type(variable)?;
    let Some(output) = output.decoded_type() else { return Ok(Decoding::raw(declared)) };
    let scale = single_number(file, variable, SCALE)?.unwrap_or(1.0);
    let offset = single_number(file, variable, OFFSET)?.unwrap_or(-0.0);
    let packing = Packing::new(variable, declared, scale, offset);

    let stored = packing.stored;
    let (type_min, type_max) = stored.limits();
    let [low, high] = if valid_range { packing.valid_range_bits() } else { [None, None] };
    let unpacking = Unpacking {
        missing: packing.missing_bits(),
        low: low.or(stored.bits_of(type_min)).unwrap_or_default(),
        high: high.or(stored.bits_of(type_max)).unwrap_or_default(),
        scale,
        offset,
        in_f64: packing.needs_f64(),
        sentinel: output.nan_bits(),
        normalisation: None,
    };
    Ok(Decoding { stored, output, unpacking: Some(unpacking) })
}

/// Whether the variable has a scale or an offset.
pub(crate) fn is_packed(variable: &Variable) -> bool {
    [SCALE, OFFSET].iter().any(|name| variable.attribute(name).is_some())
}

/// Reads a scale or an offset. A malformed one is an error: ignoring it would give wrong values.
fn single_number(file: &FileMetadata, variable: &Variable, name: &str) -> Result<Option<f64>> {
    let number = match variable.attribute(name) {
        None => return Ok(None),
        Some(Attribute::Text(text)) => text.trim().parse().ok(),
        Some(Attribute::Numbers(_, values)) => values
            .first()
            .filter(|first| values.iter().all(|value| value == *first))
            .map(|first| first.as_f64()),
    };
    number.map(Some).ok_or_else(|| {
        let detail =
            format!("{}:{name} is not one number, so it can only be loaded raw", variable.name);
        Error::unsupported(&file.path, detail)
    })
}

/// How a variable is packed, which decides what its masking attributes mean.
struct Packing<'a> {
    variable: &'a Variable,
    /// The type in the header.
    declared: DType,
    /// `declared`, with `_Unsigned` applied.
    stored: DType,
    is_marked_unsigned: bool,
    scale: f64,
    offset: f64,
}

impl<'a> Packing<'a> {
    fn new(variable: &'a Variable, declared: DType, scale: f64, offset: f64) -> Self {
        let has_mark =
            variable.text("_Unsigned").is_some_and(|flag| flag.eq_ignore_ascii_case("true"));
        let is_marked_unsigned = has_mark && !declared.is_float();
        let stored = if is_marked_unsigned { declared.unsigned() } else { declared };
        Self { variable, declared, stored, is_marked_unsigned, scale, offset }
    }

    fn attribute_values(&self, name: &str) -> &'a [Number] {
        self.variable.numbers(name).map_or(&[], |(_, values)| values)
    }

    fn needs_f64(&self) -> bool {
        let is_exact_in_f32 = self.stored == DType::F32 || self.stored.size() <= 2;
        let is_packed_with_f32 = [SCALE, OFFSET]
            .iter()
            .filter_map(|name| self.variable.attribute(name))
            .all(|value| matches!(value, Attribute::Numbers(DType::F32, _)));
        !(is_exact_in_f32 && is_packed_with_f32)
    }

    /// The stored bits of a fill or a bound. Under `_Unsigned`, files write it signed or unsigned.
    fn stored_bits(&self, value: Number) -> Option<u64> {
        self.stored.bits_of(value).or_else(|| self.declared.bits_of(value))
    }

    fn missing_bits(&self) -> Vec<u64> {
        let fills = self.attribute_values("_FillValue");
        let explicit = fills.iter().chain(self.attribute_values("missing_value"));
        let mut missing: Vec<u64> = explicit.filter_map(|&value| self.stored_bits(value)).collect();
        if fills.is_empty() && self.stored.size() > 1 && !self.is_marked_unsigned {
            missing.push(Variable::default_fill_bits(self.stored));
        }
        missing.sort_unstable();
        missing.dedup();
        missing
    }

    /// The lowest and the highest valid stored value, where the attributes give them.
    fn valid_range_bits(&self) -> [Option<u64>; 2] {
        let has_packed_integers = is_packed(self.variable) && !self.stored.is_float();
        let is_in_unpacked_units = |bound| has_packed_integers && matches!(bound, Number::Float(_));
        let is_usable = |bound| is_in_unpacked_units(bound) || self.stored_bits(bound).is_some();
        let bounds = match *self.attribute_values("valid_range") {
            // Both ends must be usable: 0 to 255 on signed bytes must not mask the negative ones.
            [low, high] if is_usable(low) && is_usable(high) => [Some(low), Some(high)],
            _ => {
                ["valid_min", "valid_max"].map(|name| self.attribute_values(name).first().copied())
            }
        };
        let mut bits = [None, None];
        for (end, bound) in bounds.into_iter().enumerate() {
            match bound {
                Some(bound) if is_in_unpacked_units(bound) => {
                    let packed = ((bound.as_f64() - self.offset) / self.scale).round_ties_even();
                    // A negative scale turns the lower bound into the upper one.
                    let packed_end = if self.scale < 0.0 { 1 - end } else { end };
                    bits[packed_end] = self.stored.bits_of(Number::Float(packed));
                }
                Some(bound) => bits[end] = bits[end].or(self.stored_bits(bound)),
                None => {}
            }
        }
        bits
    }
}
