//! Text coordinates, such as the names of stations or regions: finds them, and reads their labels.

use crate::dataset::catalog::{FileVariable, whole_variable};
use crate::dataset::cf::auxiliary_coordinates;
use crate::decode::Decoding;
use crate::layout::Variable;
use crate::store::retry::with_reopening;
use crate::{DType, Result};

/// A longer string of variable length is read as empty.
const MAX_LABEL_BYTES: usize = 256;

/// The positions in the header of the text variables along one of a variable's dimensions: the one
/// that is named like the dimension, those that `coordinates` names, and then any that holds names.
pub(super) fn text_coordinates(file: &FileVariable, axis: usize) -> Vec<usize> {
    let header = file.header();
    let variable = file.variable();
    let dimension = &variable.dimensions[axis];
    let is_text_along_axis = |candidate: &Variable| {
        candidate.dtype.is_none()
            && candidate.dimensions.first() == Some(dimension)
            && candidate.dimensions.len() == 1 + usize::from(candidate.is_chars)
    };
    let holds_names = |&index: &usize| {
        let candidate = &header.variables[index];
        is_text_along_axis(candidate)
            && (candidate.is_chars
                || candidate.text("cf_role").is_some()
                || candidate.base_name().to_ascii_lowercase().contains("name"))
    };
    let linked = header.find_near(variable, &dimension.name).into_iter();
    let linked = linked.chain(auxiliary_coordinates(header, variable));
    let mut found = Vec::new();
    for index in linked.chain((0..header.variables.len()).filter(holds_names)) {
        if is_text_along_axis(&header.variables[index]) && !found.contains(&index) {
            found.push(index);
        }
    }
    found
}

/// The labels of one of [`text_coordinates`], in the file's order and without padding.
pub(super) fn read_labels(file: &FileVariable, index: usize) -> Result<Vec<String>> {
    let variable = &file.header().variables[index];
    let row_len = variable.dimensions.get(1).map_or(MAX_LABEL_BYTES, |row| row.len);
    if row_len == 0 {
        return Err(file.mismatch(format!("the labels in {} have no letters", variable.name)));
    }
    let rows = with_reopening(|| {
        let open = file.scanned.reopen()?;
        match variable.is_chars {
            true => whole_variable::read_bytes(&open, index, &Decoding::raw(DType::U8)),
            false => open.string_rows(index, row_len),
        }
    })?;
    let label = |row: &[u8]| {
        let text = row.split(|&byte| byte == 0).next().unwrap_or_default();
        String::from_utf8_lossy(text).trim().to_owned()
    };
    Ok(rows.chunks(row_len).map(label).collect())
}
