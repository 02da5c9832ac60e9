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

/// The palette starts with this many shades of the colour map, followed by the next three entries.
pub const COLOUR_COUNT: u8 = 253;
const MISSING: u8 = COLOUR_COUNT;
const BACKGROUND: u8 = COLOUR_COUNT + 1;
const FOREGROUND: u8 = COLOUR_COUNT + 2;

const CHAR_WIDTH: usize = 8;
const LINE_HEIGHT: usize = 18;
const MARGIN: usize = 12;
const BAR_HEIGHT: usize = 14;
const MIN_WIDTH: usize = 480;
const MAX_TICKS: f64 = 6.0;

/// Viridis, whose lightness rises evenly, and which has no grey.
pub fn palette() -> Vec<u8> {
    let shades = (0..COLOUR_COUNT)
        .map(|shade| colorous::VIRIDIS.eval_rational(shade.into(), COLOUR_COUNT.into()).as_array());
    shades.chain([[190; 3], [255; 3], [30; 3]]).flatten().collect()
}

/// The parts of a picture that are the same for every frame: the title, the levels and the colour
/// bar.
#[derive(Clone)]
pub struct Picture {
    pixels: Vec<u8>,
    width: usize,
    map_left: usize,
    map_width: usize,
}

const MAP_TOP: usize = MARGIN + 2 * LINE_HEIGHT;

impl Picture {
    pub fn new(
        variable: &VariableInfo,
        levels: &[&str],
        [map_width, map_height]: [usize; 2],
        range: &RangeInclusive<f64>,
    ) -> Self {
        let content_width = map_width.max(MIN_WIDTH);
        let width = content_width + 2 * MARGIN;
        let bar_top = MAP_TOP + map_height + MARGIN;
        let pixels = vec![BACKGROUND; width * (bar_top + BAR_HEIGHT + 2 * LINE_HEIGHT + MARGIN)];
        let mut picture = Self { pixels, width, map_left: (width - map_width) / 2, map_width };

        let long_name = variable
            .text_attribute("long_name")
            .filter(|name| !name.is_empty() && *name != variable.name());
        let title =
            [Some(variable.name()), long_name].into_iter().flatten().collect::<Vec<_>>().join(": ");
        picture.draw_text(&truncate_line(&title, content_width / CHAR_WIDTH), MARGIN, MARGIN);
        let levels = truncate_line(&levels.join(", "), content_width / CHAR_WIDTH - 28);
        picture.draw_text(&levels, width - MARGIN - text_width(&levels), MARGIN + LINE_HEIGHT);

        let legend_left = width - MARGIN - text_width("missing");
        picture.fill([legend_left, bar_top], [text_width("missing"), BAR_HEIGHT], MISSING);
        picture.draw_text("missing", legend_left, bar_top + BAR_HEIGHT + 5);
        let bar_width = legend_left - 3 * MARGIN;
        picture.draw_bar(bar_top, bar_width, range);
        let units = truncate_line(
            variable.text_attribute("units").unwrap_or_default(),
            bar_width / CHAR_WIDTH,
        );
        picture.draw_text(
            &units,
            MARGIN + (bar_width - text_width(&units)) / 2,
            bar_top + BAR_HEIGHT + LINE_HEIGHT + 4,
        );
        picture
    }

    pub fn size(&self) -> [u16; 2] {
        [self.width, self.pixels.len() / self.width].map(|side| side as u16)
    }

    /// The whole picture for one frame, with its map and its time drawn in.
    pub fn compose(&self, map: &[u8], time_label: &str) -> Vec<u8> {
        let mut picture = self.clone();
        let Self { map_left, map_width, .. } = *self;
        for (row, pixels) in
            picture.pixels.chunks_mut(self.width).skip(MAP_TOP).zip(map.chunks(map_width))
        {
            row[map_left..][..map_width].copy_from_slice(pixels);
        }
        picture.draw_text(time_label, MARGIN, MARGIN + LINE_HEIGHT);
        picture.pixels
    }

    fn draw_bar(&mut self, top: usize, width: usize, range: &RangeInclusive<f64>) {
        for x in 0..width {
            self.fill(
                [MARGIN + x, top],
                [1, BAR_HEIGHT],
                (x * usize::from(COLOUR_COUNT) / width) as u8,
            );
        }
        let mut first_free_x = 0;
        for (fraction, label) in ticks(range) {
            let x = MARGIN + (fraction * (width - 1) as f64).round() as usize;
            let left = x
                .saturating_sub(text_width(&label) / 2)
                .min((2 * MARGIN + width).saturating_sub(text_width(&label)))
                .max(2);
            if left >= first_free_x {
                self.fill([x, top + BAR_HEIGHT], [1, 4], FOREGROUND);
                self.draw_text(&label, left, top + BAR_HEIGHT + 5);
                first_free_x = left + text_width(&label) + CHAR_WIDTH;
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

    fn draw_text(&mut self, text: &str, left: usize, top: usize) {
        let corner = Point::new(left as i32, top as i32);
        let style = MonoTextStyle::new(&FONT_8X13, Gray8::new(FOREGROUND));
        let Ok(_) = Text::with_baseline(text, corner, style, Baseline::Top).draw(self);
    }
}

/// A grey level stands for an index into the palette.
impl DrawTarget for Picture {
    type Color = Gray8;
    type Error = Infallible;

    fn draw_iter<I: IntoIterator<Item = Pixel<Gray8>>>(
        &mut self,
        pixels: I,
    ) -> Result<(), Infallible> {
        let bounds = self.bounding_box();
        for Pixel(point, colour) in pixels.into_iter().filter(|pixel| bounds.contains(pixel.0)) {
            self.pixels[point.y as usize * self.width + point.x as usize] = colour.luma();
        }
        Ok(())
    }
}

impl OriginDimensions for Picture {
    fn size(&self) -> Size {
        Picture::size(self).map(u32::from).into()
    }
}

fn text_width(text: &str) -> usize {
    text.chars().count() * CHAR_WIDTH
}

/// The text on one line, truncated to `max_chars` characters.
fn truncate_line(text: &str, max_chars: usize) -> String {
    let line =
        text.chars().map(|character| if is_unsafe_to_print(character) { ' ' } else { character });
    match text.chars().count() > max_chars {
        true => line.take(max_chars - 3).chain("...".chars()).collect(),
        false => line.collect(),
    }
}

/// Round values in the range, each as its fraction of the way along the range and its label.
fn ticks(range: &RangeInclusive<f64>) -> Vec<(f64, String)> {
    let low = *range.start();
    let high = *range.end();
    let min_spacing = high / MAX_TICKS - low / MAX_TICKS;
    let power = min_spacing.log10().floor();
    let tick_spacing = [1.0, 2.0, 5.0, 10.0]
        .map(|digit| digit * 10f64.powf(power))
        .into_iter()
        .find(|&tick_spacing| tick_spacing >= min_spacing)
        .unwrap_or(min_spacing);
    // The powers of ten of the last and the first digit that a label needs.
    let last_digit = (tick_spacing.log10() + 1e-9).floor();
    let first_digit = low.abs().max(high.abs()).log10().floor();
    let label = |value: f64| match first_digit {
        _ if value == 0.0 => "0".into(),
        -3.0..=5.0 => format!("{value:.*}", -last_digit.min(0.0) as usize),
        _ => format!("{value:.*e}", (value.abs().log10() + 1e-9 - last_digit).min(17.0) as usize),
    };
    let values = (0..=MAX_TICKS as u8)
        .map(|index| ((low / tick_spacing - 1e-9).ceil() + f64::from(index)) * tick_spacing);
    let fraction = |value: f64| (value / 2.0 - low / 2.0) / (high / 2.0 - low / 2.0);
    values
        .filter(|&value| (-1e-9..=1.0 + 1e-9).contains(&fraction(value)))
        .map(|value| (fraction(value), label(value)))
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
