//! The names of a flat NetCDF file: valid ones, and one for each thing.

/// libnetcdf's limit is 256 bytes, and a suffix may follow.
const MAX_NAME_BYTES: usize = 240;

pub(super) fn is_valid(name: &str) -> bool {
    name == made_valid(name)
}

/// The name without its groups, with `_` for each character that NetCDF refuses.
pub(super) fn made_valid(name: &str) -> String {
    let base = name.rsplit('/').next().unwrap_or(name).trim_end();
    let mut valid = String::new();
    for letter in base.chars() {
        let is_refused = letter.is_control() || (valid.is_empty() && !letter.is_alphanumeric());
        if valid.len() < MAX_NAME_BYTES {
            valid.push(if is_refused { '_' } else { letter });
        }
    }
    if valid.is_empty() { "_".into() } else { valid }
}

/// The first of `name`, `name_2`, `name_3` and so on that fits.
pub(super) fn first_fitting(name: &str, fits: impl Fn(&str) -> bool) -> String {
    let name = made_valid(name);
    let numbered = (2..).map(|number| format!("{name}_{number}"));
    let mut candidates = std::iter::once(name.clone()).chain(numbered);
    candidates.find(|candidate| fits(candidate)).expect("a file has finitely many names")
}
