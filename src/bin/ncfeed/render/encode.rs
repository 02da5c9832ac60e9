//! Writes pictures with a palette as PNG or GIF.

use std::borrow::Cow;
use std::io::{self, Write};
use std::path::Path;

use crate::error::CommandError;

/// Browsers slow a GIF down if it has more than 50 pictures per second.
pub fn parse_frame_rate(text: &str) -> Result<f64, &'static str> {
    let rate = text.parse().ok().filter(|rate| (0.01..=50.0).contains(rate));
    rate.ok_or("expected a number from 0.01 to 50")
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ImageFormat {
    Png,
    Gif,
}

impl ImageFormat {
    pub fn from_extension(path: &Path) -> Result<Self, CommandError> {
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("png") => Ok(Self::Png),
            Some("gif") => Ok(Self::Gif),
            _ => Err(CommandError::Usage(format!("{} must end in .png or .gif", path.display()))),
        }
    }
}

pub enum Encoder<W: Write> {
    /// Takes one picture.
    Png(png::Writer<W>),
    Gif {
        encoder: gif::Encoder<W>,
        width: u16,
        height: u16,
        delay_centiseconds: u16,
    },
}

impl<W: Write> Encoder<W> {
    pub fn new(
        format: ImageFormat,
        out: W,
        [width, height]: [u16; 2],
        palette: Vec<u8>,
        frame_rate: f64,
    ) -> io::Result<Self> {
        if format == ImageFormat::Gif {
            let mut gif =
                gif::Encoder::new(out, width, height, &palette).map_err(io::Error::other)?;
            gif.set_repeat(gif::Repeat::Infinite).map_err(io::Error::other)?;
            let delay_centiseconds = (100.0 / frame_rate).round() as u16;
            return Ok(Self::Gif { encoder: gif, width, height, delay_centiseconds });
        }
        let mut png = png::Encoder::new(out, width.into(), height.into());
        png.set_color(png::ColorType::Indexed);
        png.set_palette(palette);
        Ok(Self::Png(png.write_header()?))
    }

    pub fn add(&mut self, pixels: &[u8]) -> io::Result<()> {
        match self {
            Self::Png(png) => Ok(png.write_image_data(pixels)?),
            Self::Gif { encoder, width, height, delay_centiseconds } => {
                let frame = gif::Frame {
                    width: *width,
                    height: *height,
                    buffer: Cow::Borrowed(pixels),
                    delay: *delay_centiseconds,
                    ..Default::default()
                };
                encoder.write_frame(&frame).map_err(io::Error::other)
            }
        }
    }

    pub fn finish(self) -> io::Result<()> {
        match self {
            Self::Png(png) => Ok(png.finish()?),
            Self::Gif { encoder, .. } => encoder.into_inner().map(drop).map_err(io::Error::other),
        }
    }
}
