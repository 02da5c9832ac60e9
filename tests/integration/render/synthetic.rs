//! Writes small synthetic files, draws them, and reads the pictures back.

use std::fs::File;
use std::io::BufReader;

use super::INK;
use crate::support::Folder;
use crate::support::cli::run;

/// With this option, a whole number from 0 to 252 is drawn as that shade.
pub const SHADE_IS_VALUE: &str = "--range -0.5:252.5";
/// The first row of the plot.
const TOP: usize = 48;

pub struct Synthetic {
    folder: Folder,
}

impl Synthetic {
    pub fn new(dimensions: &[(&str, usize)]) -> Self {
        let folder = Folder::new();
        let mut file = netcdf::create(folder.join("a.nc")).unwrap();
        for (name, len) in dimensions {
            file.add_dimension(name, *len).unwrap();
        }
        Self { folder }
    }

    /// Adds a variable along `dimensions`, which are separated by spaces.
    pub fn with(
        self,
        name: &str,
        dimensions: &str,
        attributes: &[(&str, &str)],
        values: impl IntoIterator<Item = impl Into<f64>>,
    ) -> Self {
        let mut file = netcdf::append(self.folder.join("a.nc")).unwrap();
        let dimensions: Vec<&str> = dimensions.split_whitespace().collect();
        let mut variable = file.add_variable::<f64>(name, &dimensions).unwrap();
        for (name, text) in attributes {
            variable.put_attribute(name, *text).unwrap();
        }
        let values: Vec<f64> = values.into_iter().map(Into::into).collect();
        variable.put_values(&values, ..).unwrap();
        self
    }

    /// The exit status, stdout and stderr of drawing `v` into the file `out`.
    pub fn run(&self, out: &str, options: &str) -> (i32, String, String) {
        let [input, out] = ["a.nc", out].map(|name| self.folder.join(name));
        run(&format!(
            "render {} --var v --device host -o {} {options}",
            input.display(),
            out.display()
        ))
    }

    pub fn draw(&self, options: &str) -> Drawn {
        let (status, stdout, stderr) = self.run("a.png", options);
        assert_eq!(status, 0, "{stderr}");
        let file = BufReader::new(File::open(self.folder.join("a.png")).unwrap());
        let mut reader = png::Decoder::new(file).read_info().unwrap();
        let mut pixels = vec![0; reader.output_buffer_size().unwrap()];
        let width = reader.next_frame(&mut pixels).unwrap().width as usize;
        let palette = reader.info().palette.as_ref().unwrap().to_vec();
        Drawn { plot: cut_plot(&pixels, width), pixels, width, palette, stdout, stderr }
    }

    /// The plot and the delay in centiseconds of each picture of a GIF.
    pub fn animate(&self, options: &str) -> Vec<(Vec<Vec<u8>>, u16)> {
        let (status, _, stderr) = self.run("a.gif", options);
        assert_eq!(status, 0, "{stderr}");
        let file = File::open(self.folder.join("a.gif")).unwrap();
        let pictures =
            gif::DecodeOptions::new().read_info(file).unwrap().into_iter().map(Result::unwrap);
        pictures
            .map(|picture| (cut_plot(&picture.buffer, picture.width.into()), picture.delay))
            .collect()
    }
}

pub struct Drawn {
    /// The rows inside the plot's border.
    pub plot: Vec<Vec<u8>>,
    pub palette: Vec<u8>,
    pub stdout: String,
    pub stderr: String,
    pixels: Vec<u8>,
    width: usize,
}

impl Drawn {
    pub fn column(&self, x: usize) -> Vec<u8> {
        self.plot.iter().map(|row| row[x]).collect()
    }

    pub fn count(&self, colour: u8) -> usize {
        self.plot.iter().flatten().filter(|&&pixel| pixel == colour).count()
    }

    /// The rows of the plot beside which there is a tick.
    pub fn ticks_up(&self) -> Vec<usize> {
        let x = plot_left(&self.pixels, self.width) - 3;
        (0..self.plot.len()).filter(|y| self.pixels[(TOP + y) * self.width + x] == INK).collect()
    }

    /// The columns of the plot below which there is a tick.
    pub fn ticks_across(&self) -> Vec<usize> {
        let start = (TOP + self.plot.len() + 2) * self.width + plot_left(&self.pixels, self.width);
        (0..self.plot[0].len()).filter(|x| self.pixels[start + x] == INK).collect()
    }

    /// The number of pixels of a shade in the legend.
    pub fn count_in_legend(&self, shade: u8) -> usize {
        let legend = &self.pixels[(TOP + self.plot.len()) * self.width..];
        legend.iter().filter(|&&pixel| pixel == shade).count()
    }
}

fn plot_left(pixels: &[u8], width: usize) -> usize {
    let top_border = &pixels[(TOP - 1) * width..][..width];
    let right = top_border.iter().rposition(|&pixel| pixel == INK).unwrap();
    top_border[..right].iter().rposition(|&pixel| pixel != INK).unwrap() + 2
}

fn cut_plot(pixels: &[u8], width: usize) -> Vec<Vec<u8>> {
    let left = plot_left(pixels, width);
    let inside = |row: &[u8]| {
        row[left..].iter().copied().take_while(|&pixel| pixel != INK).collect::<Vec<_>>()
    };
    pixels.chunks(width).skip(TOP).map(inside).take_while(|row| !row.is_empty()).collect()
}

/// Each stretch of one colour, with its length.
pub fn runs(pixels: &[u8]) -> Vec<(u8, usize)> {
    pixels.chunk_by(|a, b| a == b).map(|run| (run[0], run.len())).collect()
}
