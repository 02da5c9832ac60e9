//! Arranges the frames of a variable's files alike: the same order of dimensions, and the same
//! direction along each.

use std::collections::HashMap;
use std::sync::Arc;

use super::file_variable::{FileVariable, FrameAxis};
use super::scan::{Scan, VariableFiles};
use crate::Result;
use crate::dataset::cf::coordinate_values::run_opposite_ways;
use crate::dataset::cf::direction;
use crate::decode::PerAxis;
use crate::layout::Dimension;

/// Reorders dimensions to match the variable's first file. Flips each to match the scan's first file
/// that has its coordinate, so that the variables of a scan agree with each other too.
///
/// A file that cannot be aligned is left as it is, for the check of the grid to refuse.
pub(super) fn align<'a>(variable: VariableFiles<'a>) -> Result<VariableFiles<'a>> {
    let VariableFiles { scan, files } = variable;
    let first = &files[0];
    // By the position in the frame, and the name of an auxiliary coordinate.
    let mut references: HashMap<(usize, Option<&str>), Arc<[f64]>> = HashMap::new();
    for (position, (_, dimension)) in first.frame_dimensions().enumerate() {
        if let Some(values) = first_coordinate_in_scan(scan, dimension)? {
            references.insert((position, None), values);
        }
    }

    let mut aligned = Vec::with_capacity(files.len());
    for file in files.iter() {
        let Some(mut axes) = in_order_of(first, file) else {
            aligned.push(file.clone());
            continue;
        };
        for (position, frame_axis) in axes.iter_mut().enumerate() {
            // Times differ between files.
            if Some(frame_axis.axis) != file.stepping().time_axis
                && let Some((index, name)) = file.coordinates_along(frame_axis.axis).next()
            {
                let values = file.scanned.coordinate(index)?;
                let expected =
                    references.entry((position, name)).or_insert_with(|| Arc::clone(&values));
                frame_axis.is_flipped = values != *expected && run_opposite_ways(&values, expected);
            }
        }
        aligned.push(file.with_frame_axes(axes));
    }
    Ok(VariableFiles { scan, files: aligned.into() })
}

/// The frame axes of `file` in the order of those of `first`. Dimensions are matched by name, then
/// by what their names say (`lat` and `latitude`), and then in their order.
///
/// Returns `None` if the numbers of dimensions differ.
pub(in crate::dataset) fn in_order_of(
    first: &FileVariable,
    file: &FileVariable,
) -> Option<PerAxis<FrameAxis>> {
    let mut unmatched: Vec<_> = file.frame_dimensions().collect();
    if unmatched.len() != first.frame_axes().len() {
        return None;
    }
    let rules: [fn(&str, &str) -> bool; 3] = [
        |a, b| a == b,
        |a, b| direction::from_name(a).is_some_and(|found| Some(found) == direction::from_name(b)),
        |_, _| true,
    ];
    let mut axes = vec![None; unmatched.len()];
    for is_match in rules {
        for (axis, (_, expected)) in axes.iter_mut().zip(first.frame_dimensions()) {
            let found =
                unmatched.iter().position(|(_, actual)| is_match(&actual.name, &expected.name));
            if let (None, Some(position)) = (*axis, found) {
                *axis = Some(FrameAxis::new(unmatched.remove(position).0));
            }
        }
    }
    axes.into_iter().collect()
}

/// The values of the dimension's coordinate in the first file of the scan that has it.
fn first_coordinate_in_scan(scan: &Scan, dimension: &Dimension) -> Result<Option<Arc<[f64]>>> {
    for (file_number, index) in scan.variable_index().first_files_with(&dimension.name) {
        let scanned = &scan.files[file_number];
        let coordinate = &scanned.header().variables[index];
        if coordinate.is_coordinate()
            && coordinate.dtype.is_some()
            && coordinate.elements() == dimension.len
        {
            return scanned.coordinate(index).map(Some);
        }
    }
    Ok(None)
}
