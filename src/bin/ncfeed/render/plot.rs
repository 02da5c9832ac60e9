//! The part of a picture that shows the cells: its axes, its size and its table.

use std::str::FromStr;

use super::axis::Axis;
use super::pixel_table::PixelTable;

/// A small grid is enlarged until its longer side has about this many pixels.
const TARGET_LONGER_SIDE: f64 = 640.0;
/// A large grid is thinned until its longer side has this many pixels.
const MAX_LONGER_SIDE: f64 = 2048.0;
/// The limit of `--size`.
const MAX_SIDE: usize = 4096;
/// A narrower plot is stretched to this ratio of its sides.
const MAX_ASPECT_RATIO: f64 = 8.0;

pub struct Plot {
    pub across: Axis,
    pub up: Axis,
    /// The width and the height in pixels.
    pub size: [usize; 2],
    pub table: PixelTable,
}

/// The size that is asked for, in pixels.
#[derive(Clone, Copy)]
pub enum Size {
    LongerSide(usize),
    Exact([usize; 2]),
}

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let side = |text: &str| {
            let pixels = text.parse().ok().filter(|pixels| (1..=MAX_SIDE).contains(pixels));
            pixels.ok_or(format!("expected N or WxH of 1 to {MAX_SIDE} pixels, such as 800x400"))
        };
        Ok(match text.split_once('x') {
            Some((width, height)) => Self::Exact([side(width)?, side(height)?]),
            None => Self::LongerSide(side(text)?),
        })
    }
}

/// The width and the height of a plot that is `aspect_ratio` times as wide as it is high. By default it
/// has a whole number of pixels for each of the `points` across and up, if they fit.
pub fn choose_size(asked: Option<Size>, aspect_ratio: f64, points: [f64; 2]) -> [usize; 2] {
    let aspect_ratio = aspect_ratio.clamp(1.0 / MAX_ASPECT_RATIO, MAX_ASPECT_RATIO);
    // The sides as fractions of the longer one.
    let shape = [aspect_ratio.min(1.0), aspect_ratio.recip().min(1.0)];
    let longer_side = match asked {
        Some(Size::Exact(size)) => return size,
        Some(Size::LongerSide(pixels)) => pixels as f64,
        None => {
            let needed = (points[0] / shape[0]).max(points[1] / shape[1]);
            (needed * (TARGET_LONGER_SIDE / needed).round().max(1.0)).min(MAX_LONGER_SIDE)
        }
    };
    shape.map(|fraction| (fraction * longer_side).round().max(1.0) as usize)
}
