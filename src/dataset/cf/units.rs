//! Tells whether two spellings of a unit mean the same, as `kg/m2/s` and `kg m-2 s-1` do.
//!
//! The grammar is that of UDUNITS: products, quotients, powers and parentheses. A word that is not
//! known here is a unit of its own.

use std::collections::BTreeMap;

/// Each unit's symbols, its names, and its definition. A unit without a definition is a base unit.
/// Symbols are compared exactly. Names are compared in lower case, and may end in a plural `s`.
const UNITS: [(&str, &str, &str); 27] = [
    ("m", "meter metre", ""),
    ("g", "gram gramme", ""),
    ("s", "second sec", ""),
    ("mol", "mole", ""),
    ("K °K", "kelvin degk degreek degreesk degkelvin degreekelvin degreeskelvin", ""),
    // No climate variable is in coulombs in one file and in degrees Celsius in the next.
    ("C °C ℃", "celsius degc degreec degreesc degcelsius degreecelsius degreescelsius", ""),
    ("°F", "fahrenheit degf degreef degreesf degreefahrenheit degreesfahrenheit", ""),
    ("°", "degree deg", ""),
    ("°N", "degreenorth degreesnorth degreen degreesn", ""),
    ("°E", "degreeeast degreeseast degreee degreese", ""),
    ("rad", "radian", ""),
    ("sr", "steradian", ""),
    ("a yr", "year", ""),
    ("mon", "month", ""),
    ("kt kts", "knot", ""),
    ("%", "percent", "0.01"),
    ("-", "dimensionless unitless nondimensional none fraction", "1"),
    ("min", "minute", "60 s"),
    ("h hr", "hour", "3600 s"),
    ("d", "day", "86400 s"),
    ("Hz", "hertz", "s-1"),
    ("L l", "liter litre", "0.001 m3"),
    ("N", "newton", "kg m s-2"),
    ("Pa pa", "pascal", "N m-2"),
    ("b bar", "bar", "100000 Pa"),
    ("J j", "joule", "N m"),
    ("W w", "watt", "J s-1"),
];

/// Each prefix's symbols, its name and its factor.
const PREFIXES: [(&str, &str, f64); 8] = [
    ("M", "mega", 1e6),
    ("k", "kilo", 1e3),
    ("h", "hecto", 1e2),
    ("d", "deci", 1e-1),
    ("c", "centi", 1e-2),
    ("m", "milli", 1e-3),
    ("u µ μ", "micro", 1e-6),
    ("n", "nano", 1e-9),
];

/// Bounds the depth of parentheses.
const MAX_TEXT_BYTES: usize = 128;

pub(crate) fn are_equal(a: &str, b: &str) -> bool {
    let without_operators = |units: &str| {
        units.replace(['*', '^'], "").split_whitespace().collect::<Vec<_>>().join(" ")
    };
    a == b
        || without_operators(a) == without_operators(b)
        || Unit::parse(a).zip(Unit::parse(b)).is_some_and(|(a, b)| a.equals(&b))
}

/// A factor, times powers of base units.
struct Unit {
    factor: f64,
    /// A base unit that has cancelled keeps its entry, with the exponent 0.
    exponents: BTreeMap<String, i32>,
}

impl Unit {
    fn number(factor: f64) -> Self {
        Self { factor, exponents: BTreeMap::new() }
    }

    fn base(name: &str) -> Self {
        Self { factor: 1.0, exponents: [(name.into(), 1)].into() }
    }

    fn parse(text: &str) -> Option<Self> {
        // The numbers of a date are no factors.
        if text.len() > MAX_TEXT_BYTES || text.contains(" since ") {
            return None;
        }
        let text = match text.trim() {
            "" | "(0 - 1)" | "0-1" => "1",
            text => text,
        };
        let mut parser = Parser { rest: &with_plain_exponents(text) };
        let unit = parser.product()?;
        parser.rest.is_empty().then_some(unit)
    }

    fn times_power(mut self, other: Self, power: i32) -> Option<Self> {
        self.factor *= other.factor.powi(power);
        for (base, exponent) in other.exponents {
            let sum = self.exponents.entry(base).or_default();
            *sum = sum.checked_add(exponent.checked_mul(power)?)?;
        }
        self.factor.is_normal().then_some(self)
    }

    fn equals(&self, other: &Self) -> bool {
        // `kg kg-1` and `mol mol-1` are both `1`, but the same air has another value in each.
        let are_ratios_of_different_units =
            self.is_ratio() && other.is_ratio() && self.exponents.keys().ne(other.exponents.keys());
        (self.factor / other.factor - 1.0).abs() < 1e-12
            && self.powers().eq(other.powers())
            && !are_ratios_of_different_units
    }

    fn powers(&self) -> impl Iterator<Item = (&String, &i32)> {
        self.exponents.iter().filter(|(_, exponent)| **exponent != 0)
    }

    /// Whether there are base units, and all of them cancel.
    fn is_ratio(&self) -> bool {
        !self.exponents.is_empty() && self.powers().next().is_none()
    }
}

/// Writes `m²`, `m^2` and `m**2` as `m^2` or `m2`, and joins `deg C` into one word.
fn with_plain_exponents(text: &str) -> String {
    let replacements = [
        ("**", "^"),
        ("⁻", "-"),
        ("¹", "1"),
        ("²", "2"),
        ("³", "3"),
        (" per ", "/"),
        ("Deg", "deg"),
        ("deg ", "deg"),
        ("degree ", "degree_"),
        ("degrees ", "degrees_"),
    ];
    replacements.iter().fold(text.into(), |text: String, (from, to)| text.replace(from, to))
}

struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    /// As in UDUNITS, a slash divides by the next power alone: `kg/m2 s` is `kg m-2 s`.
    fn product(&mut self) -> Option<Unit> {
        let mut product = Unit::number(1.0);
        loop {
            self.rest = self.rest.trim_start_matches([' ', '*', '·']);
            if !self.is_at_fraction() && self.skip(".") {
                continue;
            }
            if self.rest.is_empty() || self.rest.starts_with(')') {
                return Some(product);
            }
            let sign = if self.skip("/") { -1 } else { 1 };
            let factor = self.factor()?;
            product = product.times_power(factor, sign * i32::from(self.exponent()?))?;
        }
    }

    fn factor(&mut self) -> Option<Unit> {
        if self.skip("(") {
            let inner = self.product()?;
            self.rest = self.rest.strip_prefix(')')?;
            return Some(inner);
        }
        if self.is_at_fraction() || self.rest.starts_with(|first: char| first.is_ascii_digit()) {
            return self.number().map(Unit::number);
        }
        match self.take_while(|letter| letter.is_alphabetic() || "_%°℃".contains(letter)) {
            "" if self.rest == "-" => look_up(std::mem::take(&mut self.rest)),
            "" => None,
            word => look_up(word),
        }
    }

    /// The longest number at the start, such as `1e-3`.
    fn number(&mut self) -> Option<f64> {
        let rest = self.rest;
        let parse = |len| Some((len, rest.get(..len)?.parse().ok()?));
        let (len, number) = (1..=rest.len()).rev().find_map(parse)?;
        self.rest = &rest[len..];
        Some(number)
    }

    /// 1 where none is written.
    fn exponent(&mut self) -> Option<i8> {
        let closing = [("^(", ")"), ("^{", "}"), ("^", "")]
            .into_iter()
            .find(|(opening, _)| self.skip(opening));
        let digits = self.take_while(|digit| digit.is_ascii_digit() || "+-".contains(digit));
        self.rest = self.rest.strip_prefix(closing.map_or("", |(_, closing)| closing))?;
        match digits {
            "" => Some(1),
            _ if self.is_at_fraction() => None,
            _ => digits.parse().ok(),
        }
    }

    /// Whether a decimal point is next, rather than a dot that multiplies.
    fn is_at_fraction(&self) -> bool {
        matches!(self.rest.as_bytes(), [b'.', b'0'..=b'9', ..])
    }

    /// Takes `token` and the spaces after it, if `token` is next.
    fn skip(&mut self, token: &str) -> bool {
        let after = self.rest.strip_prefix(token);
        self.rest = after.map_or(self.rest, str::trim_start);
        after.is_some()
    }

    fn take_while(&mut self, is_wanted: impl Fn(char) -> bool) -> &'a str {
        let len = self.rest.find(|next| !is_wanted(next)).unwrap_or(self.rest.len());
        let (taken, rest) = self.rest.split_at(len);
        self.rest = rest;
        taken
    }
}

/// The unit that a word stands for, with or without a prefix.
fn look_up(word: &str) -> Option<Unit> {
    let is_listed = |list: &str, word: &str| list.split(' ').any(|listed| listed == word);
    let by_symbol = |symbol: &str| UNITS.iter().find(|(symbols, ..)| is_listed(symbols, symbol));
    let by_name = |name: &str| {
        let singular = name.strip_suffix('s').unwrap_or(name);
        UNITS.iter().find(|(_, names, _)| is_listed(names, name) || is_listed(names, singular))
    };
    let name = word.to_lowercase().replace('_', "");
    let with_prefix = |&(symbols, prefix, factor): &(&str, &str, f64)| {
        let short = symbols.split(' ').find_map(|symbol| by_symbol(word.strip_prefix(symbol)?));
        Some((factor, short.or_else(|| by_name(name.strip_prefix(prefix)?))?))
    };
    let without_prefix = by_symbol(word).or_else(|| by_name(&name)).map(|unit| (1.0, unit));
    let Some((factor, &(symbols, _, definition))) =
        without_prefix.or_else(|| PREFIXES.iter().find_map(with_prefix))
    else {
        // Case tells short symbols apart, as `mS` and `MS`, but not words such as `PSU`.
        return Some(Unit::base(if word.len() > 2 { &name } else { word }));
    };
    let unit = if definition.is_empty() { Unit::base(symbols) } else { Unit::parse(definition)? };
    Unit::number(factor).times_power(unit, 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The spellings in a row are equal, and differ from those in every other row.
    const SPELLINGS: [&[&str]; 28] = [
        &["K", "Kelvin", "kelvin", "degK", "degrees_K", "deg K", "degrees Kelvin"],
        &[
            "degC",
            "Celsius",
            "degree_Celsius",
            "degrees C",
            "°C",
            "C",
            "deg_C",
            "Degrees C",
            "Deg C",
        ],
        &["degF", "degrees_Fahrenheit"],
        &["m s-1", "m/s", "m s**-1", "m.s^-1", "meters per second", "metre second-1", "m s⁻¹"],
        &["ms-1", "1/millisecond", "kHz"],
        &["cm/s", "0.01 m s-1", "centimeter/sec"],
        &["kg m-2 s-1", "kg/m2/s", "kg/m^2/s", "kg / (m2 s)", "kg s-1 m-2", "kg*m-2*s-1"],
        &["kg/m2 s"],
        &["mm/day", "mm d-1", "millimeters day^-1"],
        &["mm/hr", "mm h-1"],
        &["mm"],
        &["Mm"],
        &[".1 mm", "0.1 mm"],
        &["kg m-2"],
        &[
            "W m-2",
            "W/m2",
            "Watts/m**2",
            "J m-2 s-1",
            "W/m²",
            "(W) / (m)^2",
            "w/m2",
            "W m^(-2)",
            "W m^{-2}",
        ],
        &["m2 s-2", "J kg-1", "(m/s)^2"],
        &["hPa", "hpa", "mb", "mbar", "millibars", "100 Pa"],
        &["Pa", "N/m2", "pascals"],
        &["%", "percent"],
        &["kg kg-1", "kg/kg", "g/g"],
        &["mol mol-1", "mole/mole"],
        &["g/kg", "1e-3 kg/kg", "10^-3 kg kg-1"],
        &["psu", "PSU"],
        &["degrees_north", "degree_N", "degrees north"],
        &["degrees_east"],
        &["days since 2000-01-02"],
        &["days since 2000-02-01"],
        &["m1.5"],
    ];

    #[test]
    fn spellings_of_one_unit_are_equal_and_no_others() {
        for (row, spellings) in SPELLINGS.iter().enumerate() {
            for (other_row, others) in SPELLINGS.iter().enumerate() {
                for (a, b) in spellings.iter().flat_map(|a| others.iter().map(move |b| (a, b))) {
                    assert_eq!(are_equal(a, b), row == other_row, "{a} and {b}");
                }
            }
        }
    }

    #[test]
    fn a_pure_number_equals_any_ratio() {
        for one in ["", "-", "dimensionless", "(0 - 1)", "kg kg-1", "m3 m-3", "fraction"] {
            assert!(are_equal("1", one) && !are_equal("%", one), "{one}");
        }
    }

    #[test]
    fn text_that_does_not_parse_equals_only_itself() {
        let nested = "(".repeat(100_000);
        let overflowing = "((((((m99)99)99)99)99)99)";
        for text in ["m/", "(m", "m)", "m--1", "m999", "1e999 m", "0 m", &nested, overflowing] {
            assert!(are_equal(text, text) && !are_equal(text, "m"), "{text}");
        }
    }
}
