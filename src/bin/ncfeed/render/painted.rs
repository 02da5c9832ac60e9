//! The coloured pixels of one frame.

use super::colours::MISSING;
use crate::syntax::format_six_digits;

/// A frame is sparse if it has this many missing pixels for each that has a value.
const SPARSE_RATIO: usize = 2000;
/// An enlarged value reaches one pixel further each time this number goes into the plot's longer side.
const SIDE_PER_RADIUS: usize = 300;

pub struct Painted {
    /// Indices into the palette, in reading order.
    pub pixels: Vec<u8>,
    /// The extremes of the cells that are drawn. If all are missing, `min` exceeds `max`.
    pub min: f64,
    pub max: f64,
}

impl Painted {
    /// Says so if the frame has no two different values, because its colour bar suggests otherwise.
    pub fn describe_uniform(&self) -> Option<String> {
        if self.min > self.max {
            return Some("every value is missing".into());
        }
        (self.min == self.max).then(|| format!("every value is {}", format_six_digits(self.min)))
    }

    /// Whether so few pixels have a value that the picture would look empty.
    pub fn is_sparse(&self) -> bool {
        let with_value = self.pixels.iter().filter(|&&pixel| pixel < MISSING).count();
        let missing = self.pixels.iter().filter(|&&pixel| pixel == MISSING).count();
        with_value > 0 && missing / with_value >= SPARSE_RATIO
    }

    /// Spreads each value over the missing pixels in a small square round it.
    pub fn enlarge_values(&mut self, [width, height]: [usize; 2]) {
        let radius = width.max(height).div_ceil(SIDE_PER_RADIUS);
        let original = self.pixels.clone();
        for (index, &shade) in original.iter().enumerate().filter(|(_, pixel)| **pixel < MISSING) {
            let around =
                |at: usize, len: usize| at.saturating_sub(radius)..(at + radius + 1).min(len);
            for row in around(index / width, height) {
                let pixels = &mut self.pixels[row * width..][around(index % width, width)];
                pixels
                    .iter_mut()
                    .filter(|pixel| **pixel == MISSING)
                    .for_each(|pixel| *pixel = shade);
            }
        }
    }
}
