//! The relative area of each cell of a grid, from the bounds of its coordinates or else from its latitudes.

use super::dimension::{Coordinate, Dimension};
use super::geometry::{Geometry, GeometryVariable};
use crate::Result;
use crate::util::escape::escape_controls;

/// The rounding of an angle that is stored as `f32`, in degrees.
const ANGLE_TOLERANCE: f64 = 4.0 * 90.0 * f32::EPSILON as f64;
/// A row's latitude is nominal if one of its points lies further from it, in degrees.
const NOMINAL_TOLERANCE: f64 = 0.01;
/// Two points have a gap between them if their distance is over this multiple of the distances beside it.
/// A region that was cut across the ends of a global grid has such a gap.
const MIN_GAP_RATIO: f64 = 3.5;

/// Areas along some dimensions of a grid, in the C order of those. They are constant along the others.
pub(super) struct CellAreas {
    pub dimensions: Vec<String>,
    pub values: Vec<f64>,
}

/// The inner error says why the grid gives no areas.
pub(super) fn cell_areas(grid: &[Dimension]) -> Result<Result<CellAreas, String>> {
    let geometry = Geometry::of_grid(grid);
    let mut rows = None;
    let mut columns = None;
    for dimension in grid {
        // Widths come from all the file's points, so that they do not depend on the region.
        let Some(whole) = dimension.unselected().coordinate()? else { continue };
        if whole.is_grid_latitude() {
            rows = Some(Axis::new(dimension, whole, &geometry)?);
        } else if whole.is_grid_longitude() {
            columns = Some(Axis::new(dimension, whole, &geometry)?);
        }
    }
    let latitudes = match rows {
        Some(rows) if !rows.is_nominal(&geometry)? => {
            return Ok(rectangle_areas(&rows, columns.as_ref()));
        }
        Some(_) => "only nominal latitudes for its rows",
        None => "no latitude coordinate",
    };
    let names: Vec<&str> = grid.iter().map(Dimension::name).collect();
    Ok(polygon_areas(&geometry)?.ok_or_else(|| {
        format!("its grid ({}) has {latitudes}, and no bounds of cells", names.join(", "))
    }))
}

/// The latitudes or the longitudes of a grid of rows and columns.
struct Axis<'a> {
    dimension: &'a Dimension,
    /// Before any selection.
    whole: Coordinate,
    /// For each selected point.
    bounds: Option<Vec<[f64; 2]>>,
}

impl<'a> Axis<'a> {
    fn new(dimension: &'a Dimension, whole: Coordinate, geometry: &Geometry) -> Result<Self> {
        let coordinate =
            geometry.coordinates().into_iter().find(|known| known.name() == whole.name());
        let bounds = coordinate.and_then(|coordinate| coordinate.bounds());
        let Some(bounds) = bounds.filter(|bounds| bounds.shape() == [dimension.len(), 2]) else {
            return Ok(Self { dimension, whole, bounds: None });
        };
        let pairs = bounds.values()?.as_chunks().0.to_vec();
        let is_cell_of = |([a, b], index): (&[f64; 2], usize)| {
            let distances = [a, b].map(|edge| angle_between(*edge, whole.values()[index]));
            a != b && distances[0].max(distances[1]) <= (b - a).abs() + ANGLE_TOLERANCE
        };
        let are_sound = pairs.iter().zip(dimension.indices()).all(is_cell_of);
        if !are_sound {
            let [bounds, name] = [bounds.name(), whole.name()].map(escape_controls);
            log::warn!("{bounds} does not enclose {name}, so the areas come from {name} alone");
        }
        Ok(Self { dimension, whole, bounds: are_sound.then_some(pairs) })
    }

    /// Whether these rows claim latitudes that their points do not have, as on a tripolar grid or a cubed sphere.
    fn is_nominal(&self, geometry: &Geometry) -> Result<bool> {
        let is_rotated = !self.whole.is_latitude()
            || self.whole.text_attribute("standard_name") == Some("grid_latitude");
        let of_points = geometry.latitude().filter(|own| !is_rotated && own.shape().len() > 1);
        let Some(of_points) = of_points else { return Ok(false) };
        let axis = of_points.dimensions().iter().position(|name| *name == self.dimension.name());
        let Some(axis) = axis else { return Ok(true) };
        let row_len = of_points.shape()[axis + 1..].iter().product::<usize>().max(1);
        let of_rows: Vec<f64> =
            self.dimension.indices().map(|index| self.whole.values()[index]).collect();
        let strays = |(row, claimed): (&[f64], &f64)| {
            row.iter().any(|latitude| (latitude.to_degrees() - claimed).abs() > NOMINAL_TOLERANCE)
        };
        let latitudes = in_radians(&of_points, &of_points)?;
        Ok(latitudes.chunks(row_len).zip(of_rows.iter().cycle()).any(strays))
    }

    /// The distance from each of the file's points to the next. A gap in the grid belongs to no cell, so
    /// it counts as the longer of the distances beside it.
    fn spacings(&self) -> Vec<f64> {
        let pairs = self.whole.values().windows(2);
        let distances: Vec<f64> = pairs.map(|pair| angle_between(pair[0], pair[1])).collect();
        let without_gap = |(index, &distance): (usize, &f64)| {
            let beside = [index.wrapping_sub(1), index + 1].map(|index| distances.get(index));
            let longer = beside.into_iter().flatten().copied().reduce(f64::max);
            longer.filter(|longer| distance > MIN_GAP_RATIO * longer).unwrap_or(distance)
        };
        distances.iter().enumerate().map(without_gap).collect()
    }

    /// The width of each selected cell, whose edges lie halfway to its neighbours. All are 1 if the
    /// spacing is even.
    fn widths_from_spacing(&self) -> Vec<f64> {
        let spacings = self.spacings();
        let largest =
            self.whole.values().iter().fold(90.0, |largest, value| value.abs().max(largest));
        let tolerance = ANGLE_TOLERANCE * largest / 90.0;
        let is_even = spacings.iter().all(|spacing| (spacing - spacings[0]).abs() < tolerance);
        let width = |index: usize| match is_even {
            true => 1.0,
            false => {
                spacings[index.saturating_sub(1)].midpoint(spacings[index.min(spacings.len() - 1)])
            }
        };
        self.dimension.indices().map(width).collect()
    }

    /// `None` if these are not the latitudes of rows.
    fn row_areas(&self) -> Option<Vec<f64>> {
        if let Some(bounds) = &self.bounds {
            let sine = |latitude: f64| latitude.clamp(-90.0, 90.0).to_radians().sin();
            return Some(bounds.iter().map(|&[a, b]| (sine(b) - sine(a)).abs()).collect());
        }
        let latitudes = self.whole.values();
        let is_in_order =
            latitudes.is_sorted_by(|a, b| a < b) || latitudes.is_sorted_by(|a, b| a > b);
        let is_in_range = latitudes.iter().all(|latitude| latitude.abs() <= 90.0 + ANGLE_TOLERANCE);
        let cosine =
            |latitude: f64| if latitude.abs() < 90.0 { latitude.to_radians().cos() } else { 0.0 };
        let widths = self.dimension.indices().zip(self.widths_from_spacing());
        let mut areas: Vec<f64> =
            widths.map(|(index, width)| cosine(latitudes[index]) * width).collect();
        if areas.iter().all(|&area| area == 0.0) {
            // The region is no more than the poles.
            areas.fill(1.0);
        }
        (is_in_order && is_in_range).then_some(areas)
    }

    fn column_widths(&self) -> Vec<f64> {
        match &self.bounds {
            // A single column may span the globe.
            _ if self.whole.values().len() == 1 => vec![1.0; self.dimension.len()],
            Some(bounds) => bounds.iter().map(|&[a, b]| angle_between(a, b)).collect(),
            None => self.widths_from_spacing(),
        }
    }
}

/// The shorter way round, in degrees.
fn angle_between(a: f64, b: f64) -> f64 {
    let angle = (b - a).abs() % 360.0;
    angle.min(360.0 - angle)
}

fn rectangle_areas(rows: &Axis<'_>, columns: Option<&Axis<'_>>) -> Result<CellAreas, String> {
    let row_areas = rows
        .row_areas()
        .ok_or_else(|| format!("{} is not in order, from -90 to 90 degrees", rows.whole.name()))?;
    let widths = columns.map_or(vec![1.0], Axis::column_widths);
    if let Some(columns) = columns.filter(|_| widths.iter().any(|width| width.is_nan())) {
        return Err(format!("{} has a missing value", columns.whole.name()));
    }
    let values = row_areas.iter().flat_map(|area| widths.iter().map(move |width| area * width));
    let axes = [Some(rows), columns].into_iter().flatten();
    Ok(CellAreas {
        dimensions: axes.map(|axis| axis.dimension.name().into()).collect(),
        values: values.collect(),
    })
}

/// The areas of a curvilinear grid or a mesh, if its latitudes and longitudes have vertices.
fn polygon_areas(geometry: &Geometry) -> Result<Option<CellAreas>> {
    let Some((latitude, longitude)) = geometry.latitude().zip(geometry.longitude()) else {
        return Ok(None);
    };
    let Some((latitudes, longitudes)) = latitude.bounds().zip(longitude.bounds()) else {
        return Ok(None);
    };
    let shape = latitudes.shape();
    let dimensions = latitude.dimensions();
    let vertex_count = shape.last().copied().unwrap_or(0);
    let are_vertices = |bounds: &GeometryVariable| {
        bounds.shape() == shape
            && bounds.dimensions().split_last().is_some_and(|(_, own)| own == dimensions)
    };
    if vertex_count < 3 || !are_vertices(&latitudes) || !are_vertices(&longitudes) {
        return Ok(None);
    }
    let latitudes = in_radians(&latitudes, &latitude)?;
    let longitudes = in_radians(&longitudes, &longitude)?;
    let cells = latitudes.chunks(vertex_count).zip(longitudes.chunks(vertex_count));
    let values: Vec<f64> =
        cells.map(|(latitudes, longitudes)| polygon_area(latitudes, longitudes)).collect();
    let dimensions = dimensions.into_iter().map(Into::into).collect();
    Ok(values.iter().any(|&area| area > 0.0).then_some(CellAreas { dimensions, values }))
}

/// Bounds have the units of their coordinate.
fn in_radians(bounds: &GeometryVariable, coordinate: &GeometryVariable) -> Result<Vec<f64>> {
    let mut values = bounds.values()?;
    if !coordinate.attributes().text("units").is_some_and(|units| units.starts_with("rad")) {
        values.iter_mut().for_each(|value| *value = value.to_radians());
    }
    Ok(values)
}

/// The area on the unit sphere of a convex cell whose edges are great circles. Missing vertices are padding.
fn polygon_area(latitudes: &[f64], longitudes: &[f64]) -> f64 {
    let mut vertices = latitudes.iter().zip(longitudes).filter_map(|(latitude, longitude)| {
        let vertex =
            [latitude.cos() * longitude.cos(), latitude.cos() * longitude.sin(), latitude.sin()];
        vertex[0].is_finite().then_some(vertex)
    });
    let Some((first, mut previous)) = vertices.next().zip(vertices.next()) else { return 0.0 };
    vertices.map(|next| triangle_area(first, std::mem::replace(&mut previous, next), next)).sum()
}

/// The formula of Van Oosterom and Strackee. Taking the edges first keeps the precision of small cells.
fn triangle_area(a: [f64; 3], b: [f64; 3], c: [f64; 3]) -> f64 {
    let dot = |u: [f64; 3], v: [f64; 3]| u[0] * v[0] + u[1] * v[1] + u[2] * v[2];
    let [u, v] = [b, c].map(|end| [end[0] - a[0], end[1] - a[1], end[2] - a[2]]);
    let normal = [u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]];
    2.0 * dot(a, normal).abs().atan2(1.0 + dot(a, b) + dot(b, c) + dot(c, a))
}
