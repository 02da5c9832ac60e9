//! Writes pictures with a palette as PNG or GIF.

use std::borrow::Cow;
use std::io::{self, Write};
use std::path::Path;

use super::picture::palette;
use crate::error::CommandError;

/// The delay between the pictures of an animation.
const GIF_DELAY_CENTISECONDS: u16 = 12;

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
    },
}

impl<W: Write> Encoder<W> {
    pub fn new(format: ImageFormat, out: W, [width, height]: [u16; 2]) -> io::Result<Self> {
        if format == ImageFormat::Gif {
            let mut gif =
                gif::Encoder::new(out, width, height, &palette()).map_err(io::Error::other)?;
            gif.set_repeat(gif::Repeat::Infinite).map_err(io::Error::other)?;
            return Ok(Self::Gif { encoder: gif, width, height });
        }
        let mut png = png::Encoder::new(out, width.into(), height.into());
        png.set_color(png::ColorType::Indexed);
        png.set_palette(palette());
        Ok(Self::Png(png.write_header()?))
    }

    pub fn add(&mut self, pixels: &[u8]) -> io::Result<()> {
        match self {
            Self::Png(png) => Ok(png.write_image_data(pixels)?),
            Self::Gif { encoder, width, height } => {
                let frame = gif::Frame {
                    width: *width,
                    height: *height,
                    buffer: Cow::Borrowed(pixels),
                    delay: GIF_DELAY_CENTISECONDS,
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
