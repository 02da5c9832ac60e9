//! Sizes as people write them.

/// Bytes, with a unit such as `M`, `MiB` (both 2^20) or `MB` (10^6).
pub fn parse_size(text: &str) -> Result<usize, &'static str> {
    const EXPECTED: &str = "expected a size such as 512M, 2GiB or 1.5GB";
    let text = text.to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let scale = ["k", "m", "g", "t"].iter().zip(1..).find_map(|(prefix, power)| {
        match unit.strip_prefix(prefix)? {
            "" | "ib" => Some(1024f64.powi(power)),
            "b" => Some(1000f64.powi(power)),
            _ => None,
        }
    });
    let scale = scale.or(matches!(unit, "" | "b").then_some(1.0)).ok_or(EXPECTED)?;
    let number = number.trim().parse::<f64>().ok().ok_or(EXPECTED)?;
    Some((number * scale) as usize).filter(|&bytes| bytes > 0).ok_or(EXPECTED)
}
