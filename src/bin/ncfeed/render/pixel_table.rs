//! The table from each pixel to its cells, through which every kind of grid is coloured.

use super::colours::{BACKGROUND, MISSING, Scale};
use super::painted::Painted;
use super::values::{Values, extremes, quantile};

/// What a pixel shows of several values. Either way, it is missing only if all of them are.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Thinning {
    /// The value farthest from the picture's median, so that a lone peak stays in sight
    Extreme,
    /// The unweighted mean
    Mean,
}

impl Thinning {
    /// Tells the reader of a picture that it is thinned, if it is.
    pub fn note(self, most_cells_per_pixel: usize) -> Option<String> {
        let rule = match self {
            Self::Extreme => "extreme",
            Self::Mean => "mean",
        };
        (most_cells_per_pixel > 1)
            .then(|| format!("{rule} of up to {most_cells_per_pixel} values per pixel"))
    }
}

/// A **bin** is the cells that one or more pixels show. There is a bin for each pair of a row and a
/// column, and its cells are at each sum of one offset from the row and one from the column. So the
/// table of a grid grows with its sides, and not with its area. A mesh has one row, with the offset 0.
pub struct PixelTable {
    pub rows: Vec<Vec<usize>>,
    pub columns: Vec<Vec<usize>>,
    /// For each pixel in reading order, `row * columns.len() + column`, or `None` where no cell lies.
    pub bin_of_pixel: Vec<Option<u32>>,
}

/// Of the values of a bin that are not missing.
struct Summary {
    min: f64,
    max: f64,
    mean: f64,
}

impl PixelTable {
    pub fn most_cells_per_pixel(&self) -> usize {
        let longest = |lists: &[Vec<usize>]| lists.iter().map(Vec::len).max().unwrap_or(0);
        longest(&self.rows) * longest(&self.columns)
    }

    pub fn paint(&self, values: &Values<'_>, thinning: Thinning, scale: &Scale) -> Painted {
        let mut summaries = Vec::with_capacity(self.rows.len() * self.columns.len());
        for row in &self.rows {
            summaries.extend(self.columns.iter().map(|column| summarise(values, row, column)));
        }
        let mut means: Vec<f64> = summaries.iter().flatten().map(|bin| bin.mean).collect();
        let median = quantile(&mut means, 0.5).unwrap_or(0.0);
        // Distances are measured along the bar, which may be logarithmic.
        let median_fraction = scale.fraction(median).clamp(0.0, 1.0);
        let distance = |value| (scale.fraction(value).clamp(0.0, 1.0) - median_fraction).abs();
        let shade = |bin: &Summary| {
            scale.shade(match thinning {
                _ if bin.min == bin.max => bin.min,
                Thinning::Mean => bin.mean,
                Thinning::Extreme if distance(bin.min) > distance(bin.max) => bin.min,
                Thinning::Extreme => bin.max,
            })
        };
        let shades: Vec<u8> =
            summaries.iter().map(|bin| bin.as_ref().map_or(MISSING, shade)).collect();
        let colour = |bin: &Option<u32>| bin.map_or(BACKGROUND, |bin| shades[bin as usize]);
        let [min, max] = extremes(summaries.iter().flatten().flat_map(|bin| [bin.min, bin.max]));
        Painted { pixels: self.bin_of_pixel.iter().map(colour).collect(), min, max }
    }
}

fn summarise(values: &Values<'_>, row: &[usize], column: &[usize]) -> Option<Summary> {
    let mut min = f64::INFINITY;
    let mut max = f64::NEG_INFINITY;
    let mut sum = 0.0;
    let mut count = 0usize;
    for row_offset in row {
        for column_offset in column {
            let value = values.get(row_offset + column_offset);
            if !value.is_nan() {
                min = min.min(value);
                max = max.max(value);
                sum += value;
                count += 1;
            }
        }
    }
    (count > 0).then(|| Summary { min, max, mean: sum / count as f64 })
}
