//! Lays out cells that each have a centre of their own: meshes, curvilinear grids and stations.
//!
//! Each cell goes to the pixel of its centre, and such a pixel is a **site**. Any other pixel shows the
//! nearest site that reaches it. On the Earth, distances are chords, so the poles and the seam need no rule.

use super::axis::{Axis, Measure, Quantity};
use super::centres::Centres;
use super::longitudes::{FULL_CIRCLE, move_seam_to_widest_gap};
use super::pixel_table::PixelTable;
use super::plot::{Plot, Size, choose_size};
use super::reach::{self, Point, distance};
use super::refusal::Refusal;
use super::values::extremes;

/// The radius of a station's dot, in pixels.
const DOT_RADIUS: f64 = 3.0;
/// Every cell reaches this many pixels.
const MIN_REACH: f64 = 1.5;
/// No cell reaches more than this many mean distances between sites, which bounds the work.
const MAX_REACH: f64 = 8.0;
/// The default size has about this many pixels along a cell of the mean size, if they fit.
const PIXELS_PER_CELL: f64 = 2.0;

struct Site {
    /// The centre of the first cell.
    x: f64,
    y: f64,
    cells: Vec<usize>,
}

/// The plot's pixels, and their places.
struct Canvas {
    across: Axis,
    up: Axis,
    size: [usize; 2],
    is_geographic: bool,
}

pub fn plot(
    centres: &Centres,
    measures: &[Measure; 2],
    size: Option<Size>,
) -> Result<Plot, Refusal> {
    let is_geographic = measures[0].quantity == Quantity::Longitude;
    let (x, y) = usable_centres(centres, is_geographic);
    let count = x.iter().filter(|x| !x.is_nan()).count();
    if count == 0 {
        let [x, y] = measures.each_ref().map(|measure| &measure.name);
        return Err(Refusal::NotDrawable(format!(
            "{x} and {y} give none of its cells a place; --axes draws two dimensions as they are stored"
        )));
    } else if count < x.len() {
        log::warn!(
            "{} of {} cells have no valid centre, and are left out",
            x.len() - count,
            x.len()
        );
    }

    // A map of the whole Earth starts where the file's longitudes do.
    let global_west = if centres.x.iter().any(|&x| x < 0.0) { -180.0 } else { 0.0 };
    let canvas = Canvas::around(&x, &y, count, measures, global_west, size);
    let sites = canvas.sites(&x, &y);
    let pixel_height = canvas.pixel_height();
    let reaches = if centres.shape.iter().filter(|&&len| len > 1).count() > 1 {
        let point_of = |cell: usize| canvas.point(x[cell], y[cell]);
        Some(
            sites
                .iter()
                .map(|site| reach::on_grid(site.cells[0], &centres.shape, point_of))
                .collect(),
        )
    } else {
        let points: Vec<Point> = sites.iter().map(|site| canvas.point(site.x, site.y)).collect();
        reach::on_mesh(&points, MIN_REACH * pixel_height)
    };
    let reaches = reaches.unwrap_or_else(|| vec![DOT_RADIUS * pixel_height; sites.len()]);
    let bin_of_pixel = canvas.nearest_sites(&sites, &reaches);

    let columns = sites.into_iter().map(|site| site.cells).collect();
    let table = PixelTable { rows: vec![vec![0]], columns, bin_of_pixel };
    Ok(Plot { across: canvas.across, up: canvas.up, size: canvas.size, table })
}

/// The centres, with NaN for both numbers where either is missing or impossible.
fn usable_centres(centres: &Centres, is_geographic: bool) -> (Vec<f64>, Vec<f64>) {
    // Radians in an `f32` put a pole a little beyond 90 degrees.
    let [max_x, max_y] = if is_geographic { [2.0 * FULL_CIRCLE, 90.001] } else { [1e30; 2] };
    let usable = |(&x, &y): (&f64, &f64)| match x.abs() <= max_x && y.abs() <= max_y {
        true if is_geographic => (x.rem_euclid(FULL_CIRCLE), y),
        true => (x, y),
        false => (f64::NAN, f64::NAN),
    };
    let (mut x, y): (Vec<f64>, Vec<f64>) = centres.x.iter().zip(&centres.y).map(usable).unzip();
    if is_geographic {
        move_seam_to_widest_gap(&mut x);
    }
    (x, y)
}

fn product(a: Point, b: Point) -> Point {
    [a[0] * b[0], a[1] * b[1], a[2] * b[2]]
}

impl Canvas {
    /// Covers `count` valid centres, with a margin of about one cell.
    fn around(
        x: &[f64],
        y: &[f64],
        count: usize,
        measures: &[Measure; 2],
        global_west: f64,
        size: Option<Size>,
    ) -> Self {
        let is_geographic = measures[0].quantity == Quantity::Longitude;
        let [left, right] = extremes(x.iter().copied());
        let [bottom, top] = extremes(y.iter().copied());
        let [width, height] = [right - left, top - bottom];
        let margin = match width.max(height) {
            0.0 => (left.abs().max(top.abs()) * 1e-6).max(1.0),
            longer => (width * height / count as f64).sqrt().max(longer / 100.0),
        };
        let mut across =
            Axis { measure: measures[0].clone(), start: left - margin, end: right + margin };
        let mut up =
            Axis { measure: measures[1].clone(), start: top + margin, end: bottom - margin };
        if is_geographic {
            up.start = up.start.min(90.0);
            up.end = up.end.max(-90.0);
            if across.length() + 2.0 * margin >= FULL_CIRCLE {
                across.start = global_west;
                across.end = across.start + FULL_CIRCLE;
            }
        }
        let aspect_ratio = across.length() / up.length();
        let rows = (count as f64 / aspect_ratio).sqrt() * PIXELS_PER_CELL;
        let size = choose_size(size, aspect_ratio, [rows * aspect_ratio, rows]);
        Self { across, up, size, is_geographic }
    }

    fn point(&self, x: f64, y: f64) -> Point {
        product(self.column_factors(x), self.row_factors(y))
    }

    /// A point is the product of these and [`Self::row_factors`], so pixels need no trigonometry.
    fn column_factors(&self, x: f64) -> Point {
        let (sin, cos) = x.to_radians().sin_cos();
        if self.is_geographic { [cos, sin, 1.0] } else { [x, 1.0, 0.0] }
    }

    fn row_factors(&self, y: f64) -> Point {
        let (sin, cos) = y.to_radians().sin_cos();
        if self.is_geographic { [cos, cos, sin] } else { [1.0, y, 0.0] }
    }

    /// As a distance between points.
    fn pixel_height(&self) -> f64 {
        let height = self.up.length() / self.size[1] as f64;
        if self.is_geographic { height.to_radians() } else { height }
    }

    /// The pixel in which a centre lies.
    fn pixel(&self, x: f64, y: f64) -> usize {
        let [width, height] = self.size;
        self.up.pixel(y, height) * width + self.across.pixel(x, width)
    }

    fn sites(&self, x: &[f64], y: &[f64]) -> Vec<Site> {
        let mut sites: Vec<Site> = Vec::new();
        let mut site_of_pixel = vec![None; self.size[0] * self.size[1]];
        for (cell, (&x, &y)) in x.iter().zip(y).enumerate().filter(|(_, (x, _))| !x.is_nan()) {
            let west = self.across.start;
            let x = if self.is_geographic { west + (x - west).rem_euclid(FULL_CIRCLE) } else { x };
            let site = *site_of_pixel[self.pixel(x, y)].get_or_insert(sites.len() as u32) as usize;
            if site == sites.len() {
                sites.push(Site { x, y, cells: Vec::new() });
            }
            sites[site].cells.push(cell);
        }
        sites
    }

    /// For each pixel, the nearest site that reaches it.
    fn nearest_sites(&self, sites: &[Site], reaches: &[f64]) -> Vec<Option<u32>> {
        let [width, height] = self.size;
        let columns: Vec<Point> = (0..width)
            .map(|column| self.column_factors(self.across.value_at(column, width)))
            .collect();
        let rows: Vec<Point> =
            (0..height).map(|row| self.row_factors(self.up.value_at(row, height))).collect();
        let pixel_aspect_ratio =
            self.across.length() / width as f64 / (self.up.length() / height as f64);
        let mean_spacing =
            ((width * height) as f64 * pixel_aspect_ratio / sites.len() as f64).sqrt();
        let min_reach = MIN_REACH * self.pixel_height();
        let max_reach = MAX_REACH * mean_spacing * self.pixel_height();

        let mut nearest = vec![None; width * height];
        let mut distances = vec![f64::INFINITY; width * height];
        for (index, (site, reach)) in sites.iter().zip(reaches).enumerate() {
            let reach = reach.min(max_reach).max(min_reach);
            let centre = self.point(site.x, site.y);
            let [half_width, half_height] = self.box_around(site, reach);
            let top = self.up.pixel(site.y + half_height, height);
            let bottom = self.up.pixel(site.y - half_height, height);
            let turns: &[f64] =
                if self.is_geographic { &[-FULL_CIRCLE, 0.0, FULL_CIRCLE] } else { &[0.0] };
            for x in turns.iter().map(|turn| site.x + turn) {
                if x + half_width < self.across.start || x - half_width > self.across.end {
                    continue;
                }
                let left = self.across.pixel(x - half_width, width);
                let right = self.across.pixel(x + half_width, width);
                for (row, north) in (top..).zip(&rows[top..=bottom]) {
                    for (pixel, east) in (row * width + left..).zip(&columns[left..=right]) {
                        let distance = distance(centre, product(*east, *north));
                        if distance <= reach && distance < distances[pixel] {
                            distances[pixel] = distance;
                            nearest[pixel] = Some(index as u32);
                        }
                    }
                }
            }
        }
        // A site shows its own cells, even where a neighbour is nearer to the middle of its pixel.
        for (index, site) in sites.iter().enumerate() {
            nearest[self.pixel(site.x, site.y)] = Some(index as u32);
        }
        nearest
    }

    /// Half the width and half the height of a box that holds all that a site reaches, in the axes' units.
    fn box_around(&self, site: &Site, reach: f64) -> [f64; 2] {
        if !self.is_geographic {
            return [reach; 2];
        }
        let angle = 2.0 * (reach / 2.0).min(1.0).asin();
        let half_width = match site.y.abs() + angle.to_degrees() >= 90.0 {
            true => FULL_CIRCLE / 2.0,
            false => (angle.sin() / site.y.to_radians().cos()).min(1.0).asin().to_degrees(),
        };
        [half_width, angle.to_degrees()]
    }
}
