//! Turns a variable's CF attributes into a decoding. docs/formats.md states the rules.

use crate::decode::{Decoding, Number, Unpacking};
use crate::format::FileMetadata;
use crate::layout::{Attribute, Variable};
use crate::{DType, Error, Output, Result};

/// The decoding for one of `file`'s variables. `valid_range` says whether to test the range.
pub(super) fn decoding(
    file: &FileMetadata,
    variable: &Variable,
    output: Output,
    valid_range: bool,
) -> Result<Decoding> {
    let declared = file.numeric_type(variable)?;
    let Some(output) = output.decoded_type() else { return Ok(Decoding::raw(declared)) };
    let [scale, offset] = PACKING.map(|name| packing(file, variable, name));
    let rules = Rules::new(variable, declared, scale?.unwrap_or(1.0), offset?.unwrap_or(-0.0));
    let (least, greatest) = rules.stored.limits();
    let (low, high) = if valid_range { rules.range() } else { (None, None) };
    let bound = |own: Option<u64>, limit| own.or(rules.stored.bits_of(limit)).unwrap_or_default();
    let unpacking = Unpacking {
        missing: rules.missing(),
        low: bound(low, least),
        high: bound(high, greatest),
        scale: rules.scale,
        offset: rules.offset,
        wide: rules.needs_f64(),
        sentinel: output.nan_bits(),
        normalisation: None,
    };
    Ok(Decoding { stored: rules.stored, output, unpacking: Some(unpacking) })
}

/// A scale or an offset. Ignoring one that is not a single number would give wrong values.
fn packing(file: &FileMetadata, variable: &Variable, name: &str) -> Result<Option<f64>> {
    let number = match variable.attribute(name) {
        None => return Ok(None),
        Some(Attribute::Text(text)) => text.trim().parse().ok(),
        Some(Attribute::Numbers(_, values)) => values
            .first()
            .filter(|first| values.iter().all(|value| value == *first))
            .map(|first| first.as_f64()),
    };
    number.map(Some).ok_or_else(|| {
        let fault =
            format!("{}:{name} is not one number, so it can only be loaded raw", variable.name);
        Error::unsupported(&file.path, fault)
    })
}

/// Whether the variable has a scale or an offset.
pub(super) fn is_packed(variable: &Variable) -> bool {
    PACKING.iter().any(|name| variable.attribute(name).is_some())
}

const PACKING: [&str; 2] = ["scale_factor", "add_offset"];

struct Rules<'a> {
    variable: &'a Variable,
    declared: DType,
    /// `declared`, after `_Unsigned`.
    stored: DType,
    unsigned: bool,
    scale: f64,
    offset: f64,
}

impl<'a> Rules<'a> {
    fn new(variable: &'a Variable, declared: DType, scale: f64, offset: f64) -> Self {
        let flagged =
            variable.text("_Unsigned").is_some_and(|flag| flag.eq_ignore_ascii_case("true"));
        let unsigned = flagged && !declared.is_float();
        Self {
            variable,
            declared,
            stored: if unsigned { declared.unsigned() } else { declared },
            unsigned,
            scale,
            offset,
        }
    }

    fn values(&self, name: &str) -> &'a [Number] {
        self.variable.numbers(name).map_or(&[], |(_, values)| values)
    }

    fn needs_f64(&self) -> bool {
        let mut types = PACKING.iter().filter_map(|name| self.variable.attribute(name));
        let exact_in_f32 = self.stored == DType::F32 || self.stored.size() <= 2;
        !exact_in_f32 || types.any(|value| !matches!(value, Attribute::Numbers(DType::F32, _)))
    }

    /// The stored bits of a fill or a bound. Under `_Unsigned` it may be written in either type.
    fn bits(&self, value: Number) -> Option<u64> {
        self.stored.bits_of(value).or_else(|| self.declared.bits_of(value))
    }

    fn missing(&self) -> Vec<u64> {
        let fills = self.values("_FillValue");
        let named = fills.iter().chain(self.values("missing_value"));
        let mut missing: Vec<u64> = named.filter_map(|&value| self.bits(value)).collect();
        if fills.is_empty() && self.stored.size() > 1 && !self.unsigned {
            missing.push(Variable::default_fill_bits(self.stored));
        }
        missing.sort_unstable();
        missing.dedup();
        missing
    }

    fn range(&self) -> (Option<u64>, Option<u64>) {
        let packed_integers = is_packed(self.variable) && !self.stored.is_float();
        let is_unpacked = |bound| packed_integers && matches!(bound, Number::Float(_));
        let usable = |bound| is_unpacked(bound) || self.bits(bound).is_some();
        let bounds = match *self.values("valid_range") {
            // Half of a range is no range: 0 to 255 on signed bytes must not mask the negative ones.
            [low, high] if usable(low) && usable(high) => [Some(low), Some(high)],
            _ => ["valid_min", "valid_max"].map(|name| self.values(name).first().copied()),
        };
        let mut stored = [None, None];
        for (side, bound) in bounds.into_iter().enumerate() {
            match bound {
                Some(bound) if is_unpacked(bound) => {
                    let packed = ((bound.as_f64() - self.offset) / self.scale).round_ties_even();
                    let side = if self.scale < 0.0 { 1 - side } else { side };
                    stored[side] = self.stored.bits_of(Number::Float(packed));
                }
                Some(bound) => stored[side] = stored[side].or(self.bits(bound)),
                None => {}
            }
        }
        stored.into()
    }
}
