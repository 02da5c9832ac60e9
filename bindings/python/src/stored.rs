//! Attributes and texts exactly as the files store them, for the xarray engine.

use ncfeed::{Attributes, Steps};
use pyo3::prelude::*;

/// Text, or the name of a type and the bytes of numbers.
#[derive(Clone, PartialEq, IntoPyObject)]
pub enum StoredAttribute {
    Text(String),
    Numbers((String, Vec<u8>)),
}

pub type StoredAttributes = Vec<(String, StoredAttribute)>;

fn stored_attribute(attributes: &Attributes, name: &str) -> Option<(String, StoredAttribute)> {
    let value = match attributes.stored_numbers(name) {
        Some((dtype, bytes)) => StoredAttribute::Numbers((dtype.to_string(), bytes)),
        None => StoredAttribute::Text(attributes.stored_text(name)?.into()),
    };
    Some((name.into(), value))
}

pub fn all_attributes(attributes: &Attributes) -> StoredAttributes {
    attributes.names().filter_map(|name| stored_attribute(attributes, name)).collect()
}

/// Consecutive files that store a variable alike.
#[derive(IntoPyObject)]
pub struct FileRun {
    first_file: usize,
    dtype: Option<String>,
    attributes: StoredAttributes,
}

/// Divides the files into runs that agree in the variable's type, and in the named attributes.
pub fn file_runs(steps: &Steps, names: &[String]) -> Vec<FileRun> {
    let run_of = |file| {
        let all = steps.file_attributes(file)?;
        let attributes = names.iter().filter_map(|name| stored_attribute(&all, name)).collect();
        let dtype = steps.file_dtype(file).map(|dtype| dtype.to_string());
        Some(FileRun { first_file: file, dtype, attributes })
    };
    let mut runs: Vec<_> = (0..steps.paths().len()).filter_map(run_of).collect();
    runs.dedup_by(|a, b| a.dtype == b.dtype && a.attributes == b.attributes);
    runs
}

/// As [`ncfeed::FileTexts`], with the index in the file of each of its steps.
#[derive(IntoPyObject)]
pub struct FileTexts {
    texts: Vec<Vec<u8>>,
    shape: Vec<usize>,
    step_axis: Option<usize>,
    frame_axes: Vec<(usize, bool)>,
    indices: Vec<usize>,
}

pub fn file_texts(steps: &Steps, file: usize) -> ncfeed::Result<FileTexts> {
    let ncfeed::FileTexts { texts, shape, step_axis, frame_axes, .. } = steps.file_texts(file)?;
    let located = steps.of_file(file).unwrap_or_default().filter_map(|step| steps.locate(step));
    let indices = located.map(|(_, index)| index).collect();
    Ok(FileTexts { texts, shape, step_axis, frame_axes, indices })
}
