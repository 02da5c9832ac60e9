//! Lays a map out with its title, its time and a colour bar.

use std::convert::Infallible;
use std::ops::RangeInclusive;

use embedded_graphics::mono_font::{MonoTextStyle, iso_8859_1::FONT_8X13};
use embedded_graphics::pixelcolor::Gray8;
use embedded_graphics::prelude::*;
use embedded_graphics::primitives::Rectangle;
use embedded_graphics::text::{Baseline, Text};
use ncfeed::VariableInfo;

use crate::escape::is_unsafe_to_print;

/// The shades of the colour map come first in the palette, and then these three.
pub const COLOURS: u8 = 253;
const MISSING: u8 = COLOURS;
const PAPER: u8 = COLOURS + 1;
const INK: u8 = COLOURS + 2;

const LETTER: usize = 8;
const LINE: usize = 18;
const MARGIN: usize = 12;
const BAR_HEIGHT: usize = 14;
const MIN_WIDTH: usize = 480;
const MAX_TICKS: f64 = 6.0;

/// Viridis, whose lightness rises evenly, and which has no grey.
pub fn palette() -> Vec<u8> {
    let shades = (0..COLOURS)
        .map(|at| colorous::VIRIDIS.eval_rational(at.into(), COLOURS.into()).as_array());
    shades.chain([[190; 3], [255; 3], [30; 3]]).flatten().collect()
}

/// All that is the same in each frame.
#[derive(Clone)]
pub struct Picture {
    pixels: Vec<u8>,
    width: usize,
    /// The map's left edge and width.
    map: (usize, usize),
}

const MAP_TOP: usize = MARGIN + 2 * LINE;

impl Picture {
    pub fn new(
        variable: &VariableInfo,
        levels: &[&str],
        [across, down]: [usize; 2],
        range: &RangeInclusive<f64>,
    ) -> Self {
        let inner = across.max(MIN_WIDTH);
        let (width, bar_top) = (inner + 2 * MARGIN, MAP_TOP + down + MARGIN);
        let pixels = vec![PAPER; width * (bar_top + BAR_HEIGHT + 2 * LINE + MARGIN)];
        let mut picture = Self { pixels, width, map: ((width - across) / 2, across) };

        let long_name = variable
            .text_attribute("long_name")
            .filter(|name| !name.is_empty() && *name != variable.name());
        let title =
            [Some(variable.name()), long_name].into_iter().flatten().collect::<Vec<_>>().join(": ");
        picture.write(&cut_to(&title, inner / LETTER), MARGIN, MARGIN);
        let levels = cut_to(&levels.join(", "), inner / LETTER - 28);
        picture.write(&levels, width - MARGIN - width_of(&levels), MARGIN + LINE);

        let key_left = width - MARGIN - width_of("missing");
        picture.fill([key_left, bar_top], [width_of("missing"), BAR_HEIGHT], MISSING);
        picture.write("missing", key_left, bar_top + BAR_HEIGHT + 5);
        let bar_width = key_left - 3 * MARGIN;
        picture.draw_bar(bar_top, bar_width, range);
        let units =
            cut_to(variable.text_attribute("units").unwrap_or_default(), bar_width / LETTER);
        picture.write(
            &units,
            MARGIN + (bar_width - width_of(&units)) / 2,
            bar_top + BAR_HEIGHT + LINE + 4,
        );
        picture
    }

    pub fn size(&self) -> [u16; 2] {
        [self.width, self.pixels.len() / self.width].map(|side| side as u16)
    }

    /// The pixels of one frame.
    pub fn with(&self, map: &[u8], when: &str) -> Vec<u8> {
        let (mut picture, (left, across)) = (self.clone(), self.map);
        for (row, pixels) in
            picture.pixels.chunks_mut(self.width).skip(MAP_TOP).zip(map.chunks(across))
        {
            row[left..][..across].copy_from_slice(pixels);
        }
        picture.write(when, MARGIN, MARGIN + LINE);
        picture.pixels
    }

    fn draw_bar(&mut self, top: usize, width: usize, range: &RangeInclusive<f64>) {
        for at in 0..width {
            self.fill(
                [MARGIN + at, top],
                [1, BAR_HEIGHT],
                (at * usize::from(COLOURS) / width) as u8,
            );
        }
        let mut free_from = 0;
        for (share, label) in ticks(range) {
            let at = MARGIN + (share * (width - 1) as f64).round() as usize;
            let left = at
                .saturating_sub(width_of(&label) / 2)
                .min((2 * MARGIN + width).saturating_sub(width_of(&label)))
                .max(2);
            if left >= free_from {
                self.fill([at, top + BAR_HEIGHT], [1, 4], INK);
                self.write(&label, left, top + BAR_HEIGHT + 5);
                free_from = left + width_of(&label) + LETTER;
            }
        }
    }

    fn fill(&mut self, [left, top]: [usize; 2], [width, height]: [usize; 2], colour: u8) {
        let area = Rectangle::new(
            Point::new(left as i32, top as i32),
            Size::new(width as u32, height as u32),
        );
        let Ok(()) = self.fill_solid(&area, Gray8::new(colour));
    }

    fn write(&mut self, text: &str, left: usize, top: usize) {
        let (corner, style) =
            (Point::new(left as i32, top as i32), MonoTextStyle::new(&FONT_8X13, Gray8::new(INK)));
        let Ok(_) = Text::with_baseline(text, corner, style, Baseline::Top).draw(self);
    }
}

/// A grey level stands for a place in the palette.
impl DrawTarget for Picture {
    type Color = Gray8;
    type Error = Infallible;

    fn draw_iter<I: IntoIterator<Item = Pixel<Gray8>>>(
        &mut self,
        pixels: I,
    ) -> Result<(), Infallible> {
        let bounds = self.bounding_box();
        for Pixel(at, colour) in pixels.into_iter().filter(|pixel| bounds.contains(pixel.0)) {
            self.pixels[at.y as usize * self.width + at.x as usize] = colour.luma();
        }
        Ok(())
    }
}

impl OriginDimensions for Picture {
    fn size(&self) -> Size {
        Picture::size(self).map(u32::from).into()
    }
}

fn width_of(text: &str) -> usize {
    text.chars().count() * LETTER
}

/// On one line, and at most `letters` long.
fn cut_to(text: &str, letters: usize) -> String {
    let line = text.chars().map(|letter| if is_unsafe_to_print(letter) { ' ' } else { letter });
    match text.chars().count() > letters {
        true => line.take(letters - 3).chain("...".chars()).collect(),
        false => line.collect(),
    }
}

/// Round values in the range, each with how far along it lies.
fn ticks(range: &RangeInclusive<f64>) -> Vec<(f64, String)> {
    let (low, high) = (*range.start(), *range.end());
    let least = high / MAX_TICKS - low / MAX_TICKS;
    let power = least.log10().floor();
    let step = [1.0, 2.0, 5.0, 10.0]
        .map(|digit| digit * 10f64.powf(power))
        .into_iter()
        .find(|&step| step >= least)
        .unwrap_or(least);
    let (last_digit, first_digit) =
        ((step.log10() + 1e-9).floor(), low.abs().max(high.abs()).log10().floor());
    let label = |value: f64| match first_digit {
        _ if value == 0.0 => "0".into(),
        -3.0..=5.0 => format!("{value:.*}", -last_digit.min(0.0) as usize),
        _ => format!("{value:.*e}", (value.abs().log10() + 1e-9 - last_digit).min(17.0) as usize),
    };
    let values =
        (0..=MAX_TICKS as u8).map(|at| ((low / step - 1e-9).ceil() + f64::from(at)) * step);
    let share = |value: f64| (value / 2.0 - low / 2.0) / (high / 2.0 - low / 2.0);
    values
        .filter(|&value| (-1e-9..=1.0 + 1e-9).contains(&share(value)))
        .map(|value| (share(value), label(value)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_round_and_tell_their_values_apart() {
        let labels =
            |range| ticks(&range).into_iter().map(|(_, label)| label).collect::<Vec<_>>().join(" ");
        assert_eq!(labels(271.3..=304.9), "280 290 300");
        assert_eq!(labels(-0.3..=0.3), "-0.3 -0.2 -0.1 0 0.1 0.2 0.3");
        assert_eq!(labels(0.0..=2.1e-5), "0 5e-6 1.0e-5 1.5e-5 2.0e-5");
        assert_eq!(labels(94_210.0..=101_300.0), "96000 98000 100000");
        assert!(!labels(f64::MIN..=f64::MAX).is_empty());
    }
}
