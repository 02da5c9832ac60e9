//! Arranges the frames of a variable's files alike: the same order of dimensions, and the same
//! direction along each.

use super::file_variable::{FileVariable, FrameAxis};
use super::scan::{Scan, VariableFiles};
use crate::Result;
use crate::decode::PerAxis;
use crate::layout::Dimension;

/// Reorders dimensions to match the variable's first file. Flips each to match the scan's first file
/// that has its coordinate, so that the variables of a scan agree with each other too.
///
/// A file that cannot be aligned is left as it is, for the check of the grid to refuse.
pub(super) fn align<'a>(variable: VariableFiles<'a>) -> Result<VariableFiles<'a>> {
    let VariableFiles { scan, files } = variable;
    let first = &files[0];
    let mut ascends = Vec::new();
    for (_, dimension) in first.frame_dimensions() {
        ascends.push(direction_in_scan(scan, dimension)?);
    }

    let mut aligned = Vec::with_capacity(files.len());
    for file in files.iter() {
        let Some(mut axes) = in_order_of(first, file) else {
            aligned.push(file.clone());
            continue;
        };
        for (frame_axis, expected) in axes.iter_mut().zip(&mut ascends) {
            let Some(index) = file.coordinate_index(frame_axis.axis) else { continue };
            // Times ascend in every file, and differ between files.
            if Some(frame_axis.axis) != file.stepping().time_axis
                && let Some(actual) = is_ascending(&file.scanned.coordinate(index)?)
            {
                frame_axis.is_flipped = actual != *expected.get_or_insert(actual);
            }
        }
        aligned.push(file.with_frame_axes(axes));
    }
    Ok(VariableFiles { scan, files: aligned.into() })
}

/// The frame axes of `file` in the order of those of `first`. Dimensions are matched by name, and
/// the renamed ones in their order. Returns `None` if the numbers of dimensions differ.
pub(in crate::dataset) fn in_order_of(
    first: &FileVariable,
    file: &FileVariable,
) -> Option<PerAxis<FrameAxis>> {
    let mut unmatched: Vec<_> = file.frame_dimensions().collect();
    let mut by_name = Vec::new();
    for (_, expected) in first.frame_dimensions() {
        let position = unmatched.iter().position(|(_, actual)| actual.name == expected.name);
        by_name.push(position.map(|position| unmatched.remove(position).0));
    }
    let mut renamed = unmatched.into_iter().map(|(axis, _)| axis);
    let axes = by_name.into_iter().map(|axis| axis.or_else(|| renamed.next()).map(FrameAxis::new));
    let axes: PerAxis<FrameAxis> = axes.collect::<Option<_>>()?;
    renamed.next().is_none().then_some(axes)
}

/// Whether the dimension's coordinate ascends in the first file of the scan that has it.
fn direction_in_scan(scan: &Scan, dimension: &Dimension) -> Result<Option<bool>> {
    for (file_number, index) in scan.variable_index().first_files_with(&dimension.name) {
        let scanned = &scan.files[file_number];
        let coordinate = &scanned.header().variables[index];
        if coordinate.is_coordinate()
            && coordinate.dtype.is_some()
            && coordinate.elements() == dimension.len
        {
            return Ok(is_ascending(&scanned.coordinate(index)?));
        }
    }
    Ok(None)
}

/// `None` if the ends are equal, or one is missing.
fn is_ascending(values: &[f64]) -> Option<bool> {
    let order = values.first()?.partial_cmp(values.last()?)?;
    order.is_ne().then_some(order.is_lt())
}
