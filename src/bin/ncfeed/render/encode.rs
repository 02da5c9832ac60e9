//! Writes pictures with a palette as PNG or GIF.

use std::borrow::Cow;
use std::io::{self, Write};
use std::path::Path;

use super::picture::palette;
use crate::failure::Failure;

/// From one picture of an animation to the next.
const HUNDREDTHS_OF_A_SECOND: u16 = 12;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Png,
    Gif,
}

impl Kind {
    pub fn of(path: &Path) -> Result<Self, Failure> {
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("png") => Ok(Self::Png),
            Some("gif") => Ok(Self::Gif),
            _ => Err(Failure::Usage(format!("{} must end in .png or .gif", path.display()))),
        }
    }
}

pub enum Encoder<W: Write> {
    /// Takes one picture.
    Png(png::Writer<W>),
    Gif(gif::Encoder<W>, [u16; 2]),
}

impl<W: Write> Encoder<W> {
    pub fn new(kind: Kind, out: W, [width, height]: [u16; 2]) -> io::Result<Self> {
        if kind == Kind::Gif {
            let mut gif =
                gif::Encoder::new(out, width, height, &palette()).map_err(io::Error::other)?;
            gif.set_repeat(gif::Repeat::Infinite).map_err(io::Error::other)?;
            return Ok(Self::Gif(gif, [width, height]));
        }
        let mut png = png::Encoder::new(out, width.into(), height.into());
        png.set_color(png::ColorType::Indexed);
        png.set_palette(palette());
        Ok(Self::Png(png.write_header()?))
    }

    pub fn add(&mut self, pixels: &[u8]) -> io::Result<()> {
        match self {
            Self::Png(png) => Ok(png.write_image_data(pixels)?),
            Self::Gif(gif, [width, height]) => {
                let (width, height, buffer) = (*width, *height, Cow::Borrowed(pixels));
                let frame = gif::Frame {
                    width,
                    height,
                    buffer,
                    delay: HUNDREDTHS_OF_A_SECOND,
                    ..Default::default()
                };
                gif.write_frame(&frame).map_err(io::Error::other)
            }
        }
    }

    pub fn finish(self) -> io::Result<()> {
        match self {
            Self::Png(png) => Ok(png.finish()?),
            Self::Gif(gif, _) => gif.into_inner().map(drop).map_err(io::Error::other),
        }
    }
}
