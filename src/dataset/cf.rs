//! Turns a variable's CF attributes into a recipe. docs/formats.md states the rules.

use crate::decode::{Number, Recipe, Unpacking};
use crate::format::Variable;
use crate::{DType, Output};

/// The recipe for a variable stored as `declared`. `valid_range` says whether to test the range.
pub(super) fn recipe(
    variable: &Variable,
    declared: DType,
    output: Output,
    valid_range: bool,
) -> Recipe {
    let Some(output) = output.decoded_type() else { return Recipe::raw(declared) };
    let rules = Rules::new(variable, declared);
    let (least, greatest) = rules.stored.limits();
    let (low, high) = if valid_range { rules.range() } else { (None, None) };
    let bound = |own: Option<u64>, limit| own.or(rules.stored.bits_of(limit)).unwrap_or_default();
    let unpacking = Unpacking {
        missing: rules.missing(),
        low: bound(low, least),
        high: bound(high, greatest),
        scale: rules.scale(),
        offset: rules.offset(),
        wide: rules.needs_f64(),
    };
    Recipe { stored: rules.stored, output, unpacking: Some(unpacking) }
}

/// Whether the variable has a scale or an offset.
pub(super) fn is_packed(variable: &Variable) -> bool {
    PACKING.iter().any(|name| variable.numbers(name).is_some())
}

const PACKING: [&str; 2] = ["scale_factor", "add_offset"];

struct Rules<'a> {
    variable: &'a Variable,
    declared: DType,
    /// `declared`, after `_Unsigned`.
    stored: DType,
    unsigned: bool,
}

impl<'a> Rules<'a> {
    fn new(variable: &'a Variable, declared: DType) -> Self {
        let flagged =
            variable.text("_Unsigned").is_some_and(|flag| flag.eq_ignore_ascii_case("true"));
        let unsigned = flagged && !declared.is_float();
        Self {
            variable,
            declared,
            stored: if unsigned { declared.unsigned() } else { declared },
            unsigned,
        }
    }

    fn values(&self, name: &str) -> &'a [Number] {
        self.variable.numbers(name).map_or(&[], |(_, values)| values)
    }

    fn scale(&self) -> f64 {
        self.values("scale_factor").first().map_or(1.0, |scale| scale.as_f64())
    }

    fn offset(&self) -> f64 {
        self.values("add_offset").first().map_or(-0.0, |offset| offset.as_f64())
    }

    fn needs_f64(&self) -> bool {
        let mut types = PACKING.iter().filter_map(|name| self.variable.numbers(name));
        let exact_in_f32 = self.stored == DType::F32 || self.stored.size() <= 2;
        !exact_in_f32 || types.any(|(dtype, _)| dtype != DType::F32)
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
        let bounds = match *self.values("valid_range") {
            [low, high] => [Some(low), Some(high)],
            _ => ["valid_min", "valid_max"].map(|name| self.values(name).first().copied()),
        };
        let packed_integers = is_packed(self.variable) && !self.stored.is_float();
        let mut stored = [None, None];
        for (side, bound) in bounds.into_iter().enumerate() {
            match bound {
                Some(Number::Float(unpacked)) if packed_integers => {
                    let packed = ((unpacked - self.offset()) / self.scale()).round_ties_even();
                    let side = if self.scale() < 0.0 { 1 - side } else { side };
                    stored[side] = self.stored.bits_of(Number::Float(packed));
                }
                Some(bound) => stored[side] = stored[side].or(self.bits(bound)),
                None => {}
            }
        }
        stored.into()
    }
}
