//! Declines a plain HDF5 file of which libnetcdf might give another header than the direct path.
//!
//! In a plain file, some axis has no scale, or several. Its dimension may depend on how libnetcdf takes
//! every other dataset, which is certain only for what h5py and libnetcdf write in the usual way.

use foldhash::{HashMap, HashSet};

use super::failure::{Failure, unrecognised};
use super::objects::DatasetHeader;
use super::types::ValueType;
use crate::layout::PHONY_PREFIX;

/// Attributes that libnetcdf hides start with one of these. The list differs between its versions.
const RESERVED_ATTRIBUTES: [&str; 9] = [
    "_ARRAY_DIMENSIONS",
    "_Codecs",
    "_Format",
    "_IsNetcdf4",
    "_NCProperties",
    "_NCZARR",
    "_SuperblockVersion",
    "_nc3_strict",
    "_nczarr",
];

pub(super) fn check_plain_file(datasets: &[DatasetHeader]) -> Result<(), Failure> {
    let mut scales = HashMap::default();
    for scale in datasets.iter().filter(|dataset| dataset.is_scale()) {
        if scales.insert(scale.address, scale).is_some() {
            return unrecognised(format!("the scale {} has several names", scale.path()));
        }
    }
    // The groups in which a variable has named its dimensions by their numbers.
    let mut numbered_groups = HashSet::default();
    for dataset in datasets {
        let follows_variable = numbered_groups.contains(&dataset.prefix);
        let doubt = doubt_about_dataset(dataset)
            .or_else(|| doubt_about_scale(dataset, follows_variable))
            .or_else(|| doubt_about_attached_scales(dataset, &scales));
        if let Some(doubt) = doubt {
            return unrecognised(format!("{} {doubt}", dataset.path()));
        }
        if dataset.attributes.hidden("_Netcdf4Coordinates").is_some() {
            numbered_groups.insert(&dataset.prefix);
        }
    }
    Ok(())
}

fn doubt_about_dataset(dataset: &DatasetHeader) -> Option<&'static str> {
    let is_reserved = |name: &str| RESERVED_ATTRIBUTES.iter().any(|start| name.starts_with(start));
    if dataset.value_type.is_unusual_number() {
        Some("has an unusual type of number")
    } else if dataset.attributes.shown.iter().any(|(name, _)| is_reserved(name)) {
        Some("has an attribute that libnetcdf reserves")
    } else if dataset.attributes.omits_f16 {
        Some("has a float16 attribute, which only some versions of libnetcdf show")
    } else {
        None
    }
}

fn doubt_about_scale(dataset: &DatasetHeader, follows_variable: bool) -> Option<&'static str> {
    let value_type = dataset.value_type;
    if !dataset.is_scale() {
        None
    } else if !dataset.attributes.has_usual_class || !dataset.defines_dimension() {
        Some("is marked as a scale in an unusual way")
    } else if value_type.is_user_defined() || value_type == ValueType::Reference {
        Some("is a scale of a type that libnetcdf may skip")
    } else if dataset.name.starts_with(PHONY_PREFIX) {
        Some("is a scale with a name that libnetcdf may give to another dimension")
    } else if dataset.is_bare_dimension() && dataset.is_unlimited(0) && follows_variable {
        // libnetcdf then measures it by the variables so far, and matches axes with that length.
        Some("is an unlimited dimension that was made after a variable")
    } else {
        None
    }
}

fn doubt_about_attached_scales(
    dataset: &DatasetHeader,
    scales: &HashMap<u64, &DatasetHeader>,
) -> Option<&'static str> {
    let is_longer_than_scale = |(attached, len): (&Vec<u64>, &u64)| {
        let scale = attached.last().and_then(|address| scales.get(address));
        scale.is_some_and(|scale| scale.space.dims.first() < Some(len))
    };
    let mut axes = dataset.scales.iter().flatten().zip(&dataset.space.dims);
    (dataset.value_type.is_user_defined() && axes.any(is_longer_than_scale))
        .then_some("is longer than its scale, and has a type that libnetcdf may skip")
}
