//! Turns a variable's packing and masking attributes into a [`Decoding`].
//!
//! docs/formats.md states the rules.

use crate::decode::{Decoding, Number, Unpacking};
use crate::format::FileMetadata;
use crate::layout::{Attribute, Route, Variable};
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
        quantisation: None,
    };
    Ok(Decoding { stored, output, unpacking: Some(unpacking) })
}

/// A Zarr array's fill value, if no attribute masks it and it is likely to mean missing: 0 is only the default.
pub(crate) fn unmasked_fill_value(file: &FileMetadata, variable: &Variable) -> Option<Number> {
    let Route::Zarr(array) = &variable.route else { return None };
    let fill = variable.dtype?.value_of(array.fill_bits);
    let missing = decoding(file, variable, Output::F64, false).ok()?.unpacking?.missing;
    let is_harmless = fill.as_f64() == 0.0 || fill.as_f64().is_nan() || variable.is_enum();
    (!is_harmless && !missing.contains(&array.fill_bits)).then_some(fill)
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
            .all(|value| matches!(value, Attribute::Numbers(DType::F16 | DType::F32, _)));
        !(is_exact_in_f32 && is_packed_with_f32)
    }

    /// The stored bits of a fill or a bound. Under `_Unsigned`, files write it signed or unsigned.
    fn stored_bits(&self, value: Number) -> Option<u64> {
        self.stored.bits_of(value).or_else(|| self.declared.bits_of(value))
    }

    fn missing_bits(&self) -> Vec<u64> {
        let explicit = ["_FillValue", "missing_value"].into_iter().flat_map(|name| {
            match self.variable.text(name) {
                Some(text) => numbers_in_text(text, self.stored).unwrap_or_default(),
                None => self.attribute_values(name).to_vec(),
            }
        });
        let mut missing: Vec<u64> = explicit.filter_map(|value| self.stored_bits(value)).collect();
        // No library fills with text, so the default stays in force beside it.
        let has_fill = !self.attribute_values("_FillValue").is_empty();
        let has_default_fill =
            self.stored.size() > 1 && !self.is_marked_unsigned && !self.variable.is_in_zarr_store();
        if !has_fill && has_default_fill {
            missing.push(Variable::default_fill_bits(self.stored));
        }
        missing.sort_unstable();
        missing.dedup();
        missing
    }

    /// The lowest and the highest valid stored value, where the attributes give them.
    fn valid_range_bits(&self) -> [Option<u64>; 2] {
        let bound = |name, position| {
            let (dtype, values) = self.variable.numbers(name)?;
            self.bound(dtype, *values.get(position)?)
        };
        let mut bounds = match [0, 1].map(|position| bound("valid_range", position)) {
            // Both ends must be usable: 0 to 255 on signed bytes must not mask the negative ones.
            both @ [Some(_), Some(_)] if self.attribute_values("valid_range").len() == 2 => both,
            _ => ["valid_min", "valid_max"].map(|name| bound(name, 0)),
        };
        let is_reversed = match bounds {
            [Some(Bound::Stored(low)), Some(Bound::Stored(high))] => {
                let [low, high] = [low, high].map(|bits| self.stored.value_of(bits));
                // `0, -2` on bytes is more likely 0 to 254, from a writer that left `_Unsigned` out.
                // As it stands it masks everything, which is warned of.
                let may_have_wrapped =
                    matches!((low, high), (Number::Int(0 | 1), Number::Int(..0)));
                low.exceeds(high) && !may_have_wrapped
            }
            [Some(Bound::Unpacked(low)), Some(Bound::Unpacked(high))] => low.exceeds(high),
            _ => false,
        };
        if is_reversed {
            bounds.reverse();
        }
        let mut bits = [None, None];
        for (end, bound) in bounds.into_iter().enumerate() {
            match bound {
                Some(Bound::Unpacked(value)) => {
                    // A negative scale turns the lower bound into the upper one.
                    let packed_end = if self.scale < 0.0 { 1 - end } else { end };
                    bits[packed_end] = self.packed_bound(value, packed_end == 0);
                }
                Some(Bound::Stored(stored)) => bits[end] = bits[end].or(Some(stored)),
                None => {}
            }
        }
        bits
    }

    /// What `value` means in an attribute of the type `dtype`. `None` if it is no stored value.
    fn bound(&self, dtype: DType, value: Number) -> Option<Bound> {
        let is_float_on_integers = dtype.is_float() && !self.stored.is_float();
        // Python writes every number with 64 bits, so there the type says nothing.
        let has_unpacked_type = self.unpacked_type() == Some(dtype)
            && (self.stored.size() + 1..8).contains(&dtype.size());
        if is_packed(self.variable) && (is_float_on_integers || has_unpacked_type) {
            return Some(Bound::Unpacked(value));
        }
        self.stored_bits(value).map(Bound::Stored)
    }

    /// The wider of the types of the scale and the offset. Any float is wider than an integer.
    fn unpacked_type(&self) -> Option<DType> {
        let types = [SCALE, OFFSET].into_iter().filter_map(|name| self.variable.numbers(name));
        types.map(|(dtype, _)| dtype).max_by_key(|dtype| (dtype.is_float(), dtype.size()))
    }

    /// The stored bits of a bound that is in unpacked units.
    fn packed_bound(&self, value: Number, is_lower: bool) -> Option<u64> {
        let packed = (value.as_f64() - self.offset) / self.scale;
        let rounded = match value {
            _ if self.stored.is_float() => packed,
            // A floating bound has been rounded, and stands for the nearest stored value.
            Number::Float(_) => packed.round_ties_even(),
            Number::Int(_) if is_lower => packed.ceil(),
            Number::Int(_) => packed.floor(),
        };
        self.stored.bits_of(Number::Float(rounded)).filter(|_| rounded.is_finite())
    }
}

/// One end of a valid range.
#[derive(Clone, Copy)]
enum Bound {
    /// As bits of the stored type.
    Stored(u64),
    Unpacked(Number),
}

/// The missing values of a `stored` type that a text lists, such as `-99.9f` or `-999, 1.D20`. `None`
/// if the text has anything but numbers.
fn numbers_in_text(text: &str, stored: DType) -> Option<Vec<Number>> {
    let is_separator = |letter: char| letter.is_whitespace() || ",;[]".contains(letter);
    let mut numbers = Vec::new();
    for word in text.split(is_separator).filter(|word| !word.is_empty()) {
        let word = word.to_ascii_lowercase();
        // CDL and C give a number's type in a suffix, and Fortran writes its exponent with a D.
        let digits = match word.parse::<f64>() {
            Ok(_) => word.clone(),
            Err(_) => word.trim_end_matches(['b', 's', 'l', 'u', 'f', 'd']).replace('d', "e"),
        };
        let value: f64 = digits.parse().ok()?;
        numbers.push(match digits.parse() {
            Ok(integer) if !stored.is_float() => Number::Int(integer),
            _ => Number::Float(value),
        });
        // Doubles may hold the float that was named, or the double that was meant.
        if stored == DType::F64 && word.ends_with('f') {
            numbers.push(Number::Float((value as f32).into()));
        }
    }
    Some(numbers)
}
