//! Text coordinates, such as the names of stations or regions: finds them, and reads their labels.

use crate::Result;
use crate::dataset::catalog::FileVariable;
use crate::dataset::cf::auxiliary_coordinates;
use crate::layout::Variable;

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
    let texts = FileVariable::new(&file.scanned, index).read_texts()?;
    // An array of characters without columns has no texts.
    let label = |point: usize| {
        let text = texts.get(point).and_then(|text| text.split(|&byte| byte == 0).next());
        String::from_utf8_lossy(text.unwrap_or_default()).trim().to_owned()
    };
    Ok((0..file.header().variables[index].dimensions[0].len).map(label).collect())
}
