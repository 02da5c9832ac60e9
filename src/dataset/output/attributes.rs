//! Chooses the attributes that still hold for decoded values in another file.

use crate::Result;
use crate::dataset::catalog::FileVariable;
use crate::layout::{Attribute, Variable};
use crate::store::retry::with_reopening;

pub(super) type AttributeList = Vec<(String, Attribute)>;

/// These name other variables. They are written anew, with the names that those have in the output.
const REFERENCES: [&str; 7] = [
    "coordinates",
    "bounds",
    "climatology",
    "grid_mapping",
    "formula_terms",
    "cell_measures",
    "ancillary_variables",
];
/// These describe the stored values of one file.
const OF_STORED_VALUES: [&str; 7] = [
    "actual_range",
    "unpacked_valid_range",
    "fmissing_value",
    "vmin",
    "vmax",
    "least_significant_digit",
    "precision",
];
/// These no longer hold for values that were normalised, or whose logarithm was taken.
pub(super) const OF_QUANTITY: [&str; 2] = ["units", "standard_name"];

pub(super) fn text(name: &str, value: impl Into<String>) -> (String, Attribute) {
    (name.into(), Attribute::Text(value.into()))
}

/// The attributes of `variable` that neither decode it nor name other variables.
pub(super) fn descriptive(variable: &Variable) -> AttributeList {
    let is_left_out = |name: &str| {
        [&Attribute::MASKS_AND_PACKING, &REFERENCES, &OF_STORED_VALUES]
            .iter()
            .any(|names| names.contains(&name))
    };
    variable
        .attributes
        .iter()
        .filter(|(name, _)| can_be_copied(name) && !is_left_out(name))
        .cloned()
        .collect()
}

/// The global attributes on which two files agree, with a first line of history.
pub(super) fn global(
    first: &FileVariable,
    last: &FileVariable,
    action: &str,
) -> Result<AttributeList> {
    let read =
        |file: &FileVariable| with_reopening(|| file.scanned.reopen()?.shown_global_attributes());
    let mut attributes = read(first)?;
    if !first.is_in_same_file(last) {
        let others = read(last)?;
        attributes.retain(|attribute| others.contains(attribute));
    }
    let mut history = format!("ncfeed {}: {action}", env!("CARGO_PKG_VERSION"));
    if let Some((_, Attribute::Text(earlier))) =
        attributes.iter().find(|(name, _)| name == "history")
    {
        history = format!("{history}\n{earlier}");
    }
    attributes.retain(|(name, _)| can_be_copied(name) && name != "history");
    attributes.push(text("history", history));
    Ok(attributes)
}

/// libnetcdf keeps some names for itself, and refuses others that Zarr and HDF5 allow.
fn can_be_copied(name: &str) -> bool {
    const OF_DIMENSION_SCALES: [&str; 4] = ["CLASS", "NAME", "DIMENSION_LIST", "REFERENCE_LIST"];
    !name.starts_with('_') && !OF_DIMENSION_SCALES.contains(&name) && super::names::is_valid(name)
}
