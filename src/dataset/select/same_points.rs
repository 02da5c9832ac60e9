//! Checks that a region, which is resolved in the first file, means the same points in the others.
//!
//! Numeric 1-D coordinates are compared for every variable. Labels and 2-D coordinates are costly to
//! read, so they are compared here, and only for a channel that selects by them.

use super::by_label::{indices_of_labels, indices_of_numbers};
use super::channel::{Channel, Selector};
use super::dimension::Dimension;
use super::nearest_cell::{CellIndices, HorizontalGrid, ROUNDING_KM};
use super::region::{Region, StationAxes};
use super::sphere::Position;
use super::station::StationCell;
use crate::dataset::catalog::{Allow, FileVariable, SeriesBuilder};
use crate::dataset::validate::hints;
use crate::util::parallel;
use crate::{Error, Result};

/// `region` was resolved in `first`. The files must have frames of its shape.
pub(super) fn check_same_points(
    first: &FileVariable,
    files: &[FileVariable],
    channel: &Channel,
    region: &Region,
    options: &SeriesBuilder,
) -> Result<()> {
    if options.allows(Allow::Coordinates) {
        return Ok(());
    }
    check_labels(first, files, channel, region, options)?;
    check_station_cells(first, files, region)
}

/// Every file must have the selected labels at the same indices.
fn check_labels(
    first: &FileVariable,
    files: &[FileVariable],
    channel: &Channel,
    region: &Region,
    options: &SeriesBuilder,
) -> Result<()> {
    for (position, dimension) in Dimension::of_whole_frame(first).iter().enumerate() {
        let name = dimension.name();
        let Some(Selector::Labels(labels)) = channel.selector(name) else { continue };
        if let Some(Ok(_)) = indices_of_numbers(dimension, labels)? {
            continue;
        }
        let mut expected: Vec<usize> = region.indices[position].iter().collect();
        if channel.flips.iter().any(|flipped| flipped == name) {
            expected.reverse();
        }
        let check = |file: &FileVariable, _: &mut ()| {
            if file == first {
                return Ok(());
            }
            let own = &Dimension::of_whole_frame(file)[position];
            let problem = match indices_of_labels(own, labels)? {
                Ok(indices) if indices == expected => return Ok(()),
                Ok(_) => format!("has its labels in another order than {}", first.path().display()),
                Err(problem) => problem,
            };
            let hint = hints::allow(Allow::Coordinates);
            Err(file.mismatch(format!("{} {problem}; {hint}", own.name())))
        };
        let has_remote_files = files.iter().any(|file| file.scanned.metadata.is_remote());
        parallel::map(files, options.scan_threads(has_remote_files), check)?;
    }
    Ok(())
}

/// Each station must have the same cell at the last step as at the first. It may not in a moving nest or
/// a swath.
fn check_station_cells(
    first: &FileVariable,
    files: &[FileVariable],
    region: &Region,
) -> Result<()> {
    let Some(StationAxes { frame_axes, cells }) = &region.stations else { return Ok(()) };
    let Some(last) = files.iter().rfind(|file| file.step_count() > 0) else { return Ok(()) };
    let grid = match HorizontalGrid::read(last, last.step_count() - 1) {
        // Some models write their grid to the first file alone.
        Err(Error::Mismatch { .. }) => return Ok(()),
        grid => grid?,
    };
    let mut indices: Vec<_> = frame_axes.iter().map(|&axis| region.indices[axis].iter()).collect();
    let expected: Vec<CellIndices> =
        cells.iter().map(|_| indices.iter_mut().filter_map(Iterator::next).collect()).collect();
    let has_not_moved = |(cell, indices): (&StationCell, &CellIndices)| {
        let ends = grid.position(indices).zip(Position::new(cell.latitude, cell.longitude));
        ends.is_some_and(|(last, first)| last.distance_km(first) <= ROUNDING_KM)
    };
    let finds_same_cells = || {
        let stations: Vec<_> = cells.iter().map(|cell| cell.station.clone()).collect();
        let found = grid.find_cells(last, &stations);
        found.is_ok_and(|found| found.iter().map(|(_, indices)| indices).eq(&expected))
    };
    if grid.frame_axes == *frame_axes
        && (cells.iter().zip(&expected).all(has_not_moved) || finds_same_cells())
    {
        return Ok(());
    }
    Err(last.mismatch(format!(
        "the grid of {} moves: at the last step, the stations lie in other cells than at the first \
         step of {}; {}",
        last.variable_name(),
        first.path().display(),
        hints::allow(Allow::Coordinates)
    )))
}
