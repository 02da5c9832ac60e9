//! Lays out the cells of two dimensions, each where its coordinate says that it lies.

use ncfeed::{Attributes, Dimension, Direction, Geometry, Result};

use super::axis::{Axis, Measure, Quantity};
use super::longitudes::unwrap_along_dimension;
use super::pixel_table::PixelTable;
use super::plot::{Plot, Size, choose_size};
use super::values::extremes;

/// The shape of a plot whose axes have different units.
const SECTION_ASPECT_RATIO: f64 = 1.6;
/// Moves the edges of cells off the middles of pixels, where rounding would decide, in pixels.
const EDGE_NUDGE: f64 = 1e-3;
/// The least width of a cell that has no neighbour, in pixels.
const MIN_LONE_CELL: usize = 9;
const PRESSURE_UNITS: [&str; 10] =
    ["pa", "hpa", "kpa", "mb", "mbar", "millibar", "millibars", "bar", "dbar", "decibar"];

/// One of the two dimensions that are drawn.
pub struct GridSide {
    measure: Measure,
    cells: Vec<Cell>,
    /// The distance between neighbouring points in the frame, in elements.
    stride: usize,
    /// Whether greater values lie lower, as with pressure and depth.
    is_positive_down: bool,
}

#[derive(Clone, Copy)]
struct Cell {
    centre: f64,
    /// The distances from the centre to the edges.
    below: f64,
    above: f64,
}

impl GridSide {
    /// `whole` is `dimension` before the selection. Without a usable coordinate, cells lie at their indices.
    pub fn new(
        dimension: &Dimension,
        whole: &Dimension,
        stride: usize,
        geometry: &Geometry,
    ) -> Result<Self> {
        let name = dimension.name();
        let indices: Vec<usize> = dimension.indices().collect();
        // The points of a strided selection stand for those between them. A list leaves gaps.
        let step = |pair: &[usize]| pair[1] as i64 - pair[0] as i64;
        let is_strided = indices.len() > 2
            && step(&indices).abs() > 1
            && indices.windows(2).all(|pair| step(pair) == step(&indices));

        if let Some((selected, all)) = dimension.coordinate()?.zip(whole.coordinate()?) {
            let attributes = selected.attributes();
            let measure = Measure::of(selected.name(), &attributes);
            let centres = positions(selected.values(), &measure);
            let cells = if is_strided {
                cells_between_midpoints(&centres)
            } else {
                let bounds = read_bounds(geometry, selected.name(), dimension.len())?;
                cells_between_midpoints(&positions(all.values(), &measure)).map(|all_cells| {
                    let cell = |(point, &index): (usize, &usize)| {
                        let cell = Cell { centre: centres[point], ..all_cells[index] };
                        let distances = bounds.get(2 * point..2 * point + 2).map(|bounds| {
                            let distance =
                                |bound| (bound - selected.values()[point]) * measure.factor;
                            extremes(bounds.iter().map(distance))
                        });
                        distances.and_then(|distances| cell.bounded(distances)).unwrap_or(cell)
                    };
                    indices.iter().enumerate().map(cell).collect()
                })
            };
            if let Some(cells) = cells {
                let is_positive_down = is_positive_down(dimension, &attributes, &centres);
                return Ok(Self { measure, cells, stride, is_positive_down });
            }
        }

        let half_width = if is_strided { step(&indices).abs() as f64 / 2.0 } else { 0.5 };
        let cell =
            |&index: &usize| Cell { centre: index as f64, below: half_width, above: half_width };
        Ok(Self {
            measure: Measure::index(name),
            cells: indices.iter().map(cell).collect(),
            stride,
            // The rows of a plain array run down, as when it is printed.
            is_positive_down: dimension.direction().is_none() || is_named_downward(name),
        })
    }

    /// The least and the greatest edge of all cells.
    fn extent(&self) -> [f64; 2] {
        let edges = extremes(self.cells.iter().flat_map(|cell| cell.edges()));
        let [least, greatest] = extremes(self.cells.iter().map(|cell| cell.centre));
        let limit = |least_allowed: f64, greatest_allowed: f64| {
            let fits = least_allowed <= least && greatest <= greatest_allowed;
            if fits { edges.map(|edge| edge.clamp(least_allowed, greatest_allowed)) } else { edges }
        };
        match self.measure.quantity {
            Quantity::Latitude => limit(-90.0, 90.0),
            Quantity::Other if self.is_positive_down => limit(0.0, f64::INFINITY),
            _ => edges,
        }
    }

    /// The distinct lists of offsets along `axis`, and for each pixel its list. A cell is in each pixel
    /// whose middle it covers, or else in the pixel of its centre, so no cell is lost.
    fn bins(&self, axis: &Axis, pixels: usize) -> (Vec<Vec<usize>>, Vec<Option<usize>>) {
        let mut offsets_of_pixel = vec![Vec::new(); pixels];
        for (point, cell) in self.cells.iter().enumerate() {
            let edges = extremes(cell.edges().map(|edge| axis.fraction(edge) * pixels as f64));
            let [first, end] = edges.map(|edge| ((edge + EDGE_NUDGE).round() as usize).min(pixels));
            let of_centre = axis.pixel(cell.centre, pixels);
            let covered = if first < end { first..end } else { of_centre..of_centre + 1 };
            for offsets in &mut offsets_of_pixel[covered] {
                offsets.push(point * self.stride);
            }
        }
        widen_lone_cells(&mut offsets_of_pixel);
        let mut bins: Vec<Vec<usize>> = Vec::new();
        let bin_of = |offsets: Vec<usize>| {
            if offsets.is_empty() {
                return None;
            }
            if bins.last() != Some(&offsets) {
                bins.push(offsets);
            }
            Some(bins.len() - 1)
        };
        let bin_of_pixel = offsets_of_pixel.into_iter().map(bin_of).collect();
        (bins, bin_of_pixel)
    }
}

impl Cell {
    fn edges(self) -> [f64; 2] {
        [self.centre - self.below, self.centre + self.above]
    }

    /// The cell with its edges at these signed distances, unless they miss its centre or pass a neighbour's.
    fn bounded(self, [low, high]: [f64; 2]) -> Option<Self> {
        let is_sound = low < high
            && (0.0..=2.0 * self.below).contains(&-low)
            && (0.0..=2.0 * self.above).contains(&high);
        is_sound.then_some(Self { below: -low, above: high, ..self })
    }
}

/// East is to the right, and north and the sky are up.
pub fn plot(across: &GridSide, up: &GridSide, size: Option<Size>) -> Plot {
    let [left, right] = across.extent();
    let [least, greatest] = up.extent();
    let [top, bottom] = if up.is_positive_down { [least, greatest] } else { [greatest, least] };
    let across_axis = Axis { measure: across.measure.clone(), start: left, end: right };
    let up_axis = Axis { measure: up.measure.clone(), start: top, end: bottom };

    let points = [across, up].map(|side| side.cells.len() as f64);
    let aspect_ratio = match (&across.measure.units, &up.measure.units) {
        (None, None) => points[0] / points[1],
        (across, up) if across == up => across_axis.length() / up_axis.length(),
        _ => SECTION_ASPECT_RATIO,
    };
    let size = choose_size(size, aspect_ratio, points);
    let (columns, column_of_pixel) = across.bins(&across_axis, size[0]);
    let (rows, row_of_pixel) = up.bins(&up_axis, size[1]);
    let mut bin_of_pixel = Vec::with_capacity(size[0] * size[1]);
    for row in row_of_pixel {
        let bin = |column: &Option<usize>| Some((row? * columns.len() + (*column)?) as u32);
        bin_of_pixel.extend(column_of_pixel.iter().map(bin));
    }
    Plot {
        across: across_axis,
        up: up_axis,
        size,
        table: PixelTable { rows, columns, bin_of_pixel },
    }
}

/// Widens a thin cell that has a gap on both sides, so that it can be seen.
fn widen_lone_cells(offsets_of_pixel: &mut [Vec<usize>]) {
    let mut lone_cells = Vec::new();
    let mut start = 0;
    for run in offsets_of_pixel.chunk_by(|a, b| a.is_empty() == b.is_empty()) {
        if run.len() < MIN_LONE_CELL
            && run[0].len() == 1
            && run.iter().all(|other| *other == run[0])
        {
            let first = (start + run.len() / 2).saturating_sub(MIN_LONE_CELL / 2);
            lone_cells
                .push((first.min(offsets_of_pixel.len().saturating_sub(MIN_LONE_CELL)), run[0][0]));
        }
        start += run.len();
    }
    for (first, offset) in lone_cells {
        let pixels = offsets_of_pixel[first..].iter_mut().take(MIN_LONE_CELL);
        pixels.filter(|offsets| offsets.is_empty()).for_each(|offsets| offsets.push(offset));
    }
}

/// Where a coordinate's values lie along an axis.
fn positions(values: &[f64], measure: &Measure) -> Vec<f64> {
    let mut positions: Vec<f64> = values.iter().map(|value| value * measure.factor).collect();
    if measure.quantity == Quantity::Longitude {
        unwrap_along_dimension(&mut positions);
    }
    positions
}

/// Cells that meet halfway between their centres, or `None` if a centre is missing, absurd or repeated.
fn cells_between_midpoints(centres: &[f64]) -> Option<Vec<Cell>> {
    let mut sorted = centres.to_vec();
    sorted.sort_unstable_by(f64::total_cmp);
    let half_gaps: Vec<f64> = sorted.windows(2).map(|pair| (pair[1] - pair[0]) / 2.0).collect();
    if half_gaps.contains(&0.0) || !centres.iter().all(|centre| centre.abs() < 1e30) {
        return None;
    }
    let cell = |&centre: &f64| {
        let rank = sorted.partition_point(|&other| other < centre);
        let below = rank.checked_sub(1).map(|previous| half_gaps[previous]);
        let above = half_gaps.get(rank).copied();
        // An outer cell is symmetric. A lone cell needs a width that rounding leaves.
        let fallback = below.or(above).unwrap_or((centre.abs() * 1e-6).max(0.5));
        Cell { centre, below: below.unwrap_or(fallback), above: above.unwrap_or(fallback) }
    };
    Some(centres.iter().map(cell).collect())
}

/// Two bounds for each of the coordinate's `points`, or none at all.
fn read_bounds(geometry: &Geometry, coordinate: &str, points: usize) -> Result<Vec<f64>> {
    let variable =
        geometry.coordinates().into_iter().find(|variable| variable.name() == coordinate);
    let bounds = variable.and_then(|variable| variable.bounds());
    bounds
        .filter(|bounds| bounds.shape() == [points, 2])
        .map_or(Ok(Vec::new()), |bounds| bounds.values())
}

fn is_positive_down(dimension: &Dimension, attributes: &Attributes, centres: &[f64]) -> bool {
    let lowercase = |name| attributes.text(name).unwrap_or_default().to_ascii_lowercase();
    if matches!(dimension.direction(), Some(Direction::X | Direction::Y)) {
        return false;
    }
    match &*lowercase("positive") {
        _ if PRESSURE_UNITS.contains(&&*lowercase("units")) => true,
        "down" => true,
        "up" => false,
        // Depths that are stored as negative numbers are heights.
        _ => {
            (is_named_downward(dimension.name()) || is_named_downward(&lowercase("standard_name")))
                && centres.iter().any(|&centre| centre > 0.0)
        }
    }
}

fn is_named_downward(name: &str) -> bool {
    ["depth", "pressure", "plev"].iter().any(|word| name.to_ascii_lowercase().contains(word))
}
