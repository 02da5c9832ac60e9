//! Surrounds a plot with its title, its caption, its ticks and a colour bar.

use std::convert::Infallible;

use embedded_graphics::mono_font::{MonoTextStyle, iso_8859_1::FONT_8X13};
use embedded_graphics::pixelcolor::Gray8;
use embedded_graphics::prelude::*;
use embedded_graphics::text::{Baseline, Text};
use ncfeed::VariableInfo;

use super::axis::units;
use super::colours::{BACKGROUND, FOREGROUND, MISSING, SHADE_COUNT, Scale};
use super::painted::Painted;
use super::plot::Plot;
use super::ticks::{self, Tick};
use crate::escape::is_unsafe_to_print;

const CHAR_WIDTH: usize = 8;
const CHAR_HEIGHT: usize = 13;
const LINE_HEIGHT: usize = 18;
const MARGIN: usize = 12;
const TICK_LENGTH: usize = 4;
const BAR_HEIGHT: usize = 13;
const ARROW_WIDTH: usize = 7;
const MAX_UNITS_CHARS: usize = 24;

/// The space round the plot. The left has room for a title and for labels of 8 characters.
const LEFT: usize = 96;
const RIGHT: usize = 32;
const TOP: usize = MARGIN + 2 * LINE_HEIGHT;
const BOTTOM: usize = 74;
const MIN_WIDTH: usize = 720;
const MAX_CAPTION_WIDTH: usize = 1600;

/// The least distances between ticks, in pixels.
const TICK_SPACING_ACROSS: usize = 80;
const TICK_SPACING_UP: usize = 40;

/// The line under the title.
pub struct Caption {
    pub time: String,
    /// Which levels are drawn, and how the values are thinned.
    pub notes: Vec<String>,
    /// What the colours of this frame would not show by themselves.
    pub remarks: Vec<String>,
}

impl Caption {
    fn line(&self) -> String {
        [std::slice::from_ref(&self.time), &self.notes, &self.remarks].concat().join(", ")
    }

    /// The width of a picture that has room for this caption and for `plot`.
    pub fn picture_width(&self, plot: &Plot) -> usize {
        let for_caption =
            (text_width(&self.line()) + 2 * MARGIN).clamp(MIN_WIDTH, MAX_CAPTION_WIDTH);
        for_caption.max(LEFT + plot.size[0] + RIGHT)
    }
}

/// Indices into the palette, in reading order.
pub struct Picture {
    pixels: Vec<u8>,
    width: usize,
}

impl Picture {
    /// `width` comes from [`Caption::picture_width`].
    pub fn new(
        width: usize,
        variable: &VariableInfo,
        caption: &Caption,
        plot: &Plot,
        painted: &Painted,
        scale: &Scale,
    ) -> Self {
        let [plot_width, plot_height] = plot.size;

        let mut picture = Self::blank([width, TOP + plot_height + BOTTOM]);
        let left = ((width - plot_width) / 2).max(LEFT);
        picture.draw_heading(variable, caption);
        picture.fill([left - 1, TOP - 1], [plot_width + 2, plot_height + 2], FOREGROUND);
        for (row, pixels) in painted.pixels.chunks(plot_width).enumerate() {
            picture.pixels[(TOP + row) * width + left..][..plot_width].copy_from_slice(pixels);
        }
        picture.draw_axis_across(plot, left);
        picture.draw_axis_up(plot, left);
        let attributes = variable.attributes();
        let units = units(&attributes).unwrap_or_default();
        picture.draw_legend(TOP + plot_height + 2 * LINE_HEIGHT + 3, units, painted, scale);
        picture
    }

    pub fn size(&self) -> [u16; 2] {
        [self.width, self.height()].map(|side| side as u16)
    }

    pub fn pixels(&self) -> &[u8] {
        &self.pixels
    }

    fn blank([width, height]: [usize; 2]) -> Self {
        Self { pixels: vec![BACKGROUND; width * height], width }
    }

    fn height(&self) -> usize {
        self.pixels.len() / self.width
    }

    fn draw_heading(&mut self, variable: &VariableInfo, caption: &Caption) {
        let max_chars = (self.width - 2 * MARGIN) / CHAR_WIDTH;
        let title = match variable.text_attribute("long_name") {
            Some(long_name) if !["", variable.name()].contains(&long_name) => {
                format!("{}: {long_name}", variable.name())
            }
            _ => variable.name().into(),
        };
        self.draw_text(&truncate_line(&title, max_chars), MARGIN, MARGIN - 4);

        self.draw_text(
            &truncate_line(&caption.line(), max_chars),
            MARGIN,
            MARGIN - 4 + LINE_HEIGHT,
        );
    }

    fn draw_axis_across(&mut self, plot: &Plot, left: usize) {
        let [width, height] = plot.size;
        let ticks = ticks::along_axis(&plot.across, (width / TICK_SPACING_ACROSS).clamp(2, 12));
        self.draw_ticks_below(&ticks, [left, TOP + height + 1], width);
        let title = truncate_line(&plot.across.measure.title(), self.width / 2 / CHAR_WIDTH);
        let title_left = (left + width / 2).saturating_sub(text_width(&title) / 2);
        self.draw_text(&title, title_left, TOP + height + LINE_HEIGHT + 3);
    }

    fn draw_axis_up(&mut self, plot: &Plot, left: usize) {
        let height = plot.size[1];
        let mut labels_left = left - TICK_LENGTH;
        let mut last_y: Option<usize> = None;
        for tick in ticks::along_axis(&plot.up, (height / TICK_SPACING_UP).clamp(3, 12)) {
            let y = TOP + tick_pixel(&tick, height);
            if last_y.is_none_or(|last_y| y.abs_diff(last_y) >= CHAR_HEIGHT) {
                let label_left = left.saturating_sub(text_width(&tick.label) + 2 * TICK_LENGTH);
                self.fill([left - 1 - TICK_LENGTH, y], [TICK_LENGTH, 1], FOREGROUND);
                self.draw_text(&tick.label, label_left, y - CHAR_HEIGHT / 2);
                labels_left = labels_left.min(label_left);
                last_y = Some(y);
            }
        }

        // The title is drawn level, and then turned to read upwards.
        let title = truncate_line(&plot.up.measure.title(), (height / CHAR_WIDTH).max(8));
        let mut level = Self::blank([text_width(&title).max(1), CHAR_HEIGHT]);
        level.draw_text(&title, 0, 0);
        let title_left = labels_left.saturating_sub(LINE_HEIGHT);
        let title_bottom = TOP + (height + level.width) / 2;
        for (index, _) in level.pixels.iter().enumerate().filter(|(_, pixel)| **pixel == FOREGROUND)
        {
            self.fill(
                [title_left + index / level.width, title_bottom - index % level.width],
                [1, 1],
                FOREGROUND,
            );
        }
    }

    /// The units, the colour bar and the colour of missing values. An arrow at an end of the bar says that
    /// the frame has values beyond that end.
    fn draw_legend(&mut self, top: usize, units: &str, painted: &Painted, scale: &Scale) {
        let units = truncate_line(units, MAX_UNITS_CHARS);
        self.draw_text(&units, MARGIN, top);
        let missing_left = self.width - MARGIN - text_width("missing");
        self.fill([missing_left, top], [text_width("missing"), BAR_HEIGHT], MISSING);
        self.draw_text("missing", missing_left, top + BAR_HEIGHT + TICK_LENGTH + 1);

        let left = 3 * MARGIN + text_width(&units);
        let width = missing_left - 4 * MARGIN - left;
        for x in 0..width {
            self.fill(
                [left + x, top],
                [1, BAR_HEIGHT],
                (x * usize::from(SHADE_COUNT) / width) as u8,
            );
        }
        for step in 0..ARROW_WIDTH {
            let size = [1, BAR_HEIGHT - 2 * step];
            if painted.min < scale.low {
                self.fill([left - 2 - step, top + step], size, 0);
            }
            if painted.max > scale.high {
                self.fill([left + width + 1 + step, top + step], size, SHADE_COUNT - 1);
            }
        }
        self.draw_ticks_below(&ticks::along_bar(scale), [left, top + BAR_HEIGHT], width);
    }

    /// Leaves out a tick whose label would touch the last one.
    fn draw_ticks_below(&mut self, ticks: &[Tick], [left, top]: [usize; 2], width: usize) {
        let mut first_free_x = 0;
        for tick in ticks {
            let x = left + tick_pixel(tick, width);
            let label_width = text_width(&tick.label);
            let label_left =
                x.saturating_sub(label_width / 2).min(self.width.saturating_sub(label_width));
            if label_left >= first_free_x {
                self.fill([x, top], [1, TICK_LENGTH], FOREGROUND);
                self.draw_text(&tick.label, label_left, top + TICK_LENGTH + 1);
                first_free_x = label_left + label_width + CHAR_WIDTH;
            }
        }
    }

    fn fill(&mut self, [left, top]: [usize; 2], [width, height]: [usize; 2], colour: u8) {
        for row in self.pixels.chunks_mut(self.width).skip(top).take(height) {
            row[left..][..width].fill(colour);
        }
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

/// Which of `pixels` a tick lies in.
fn tick_pixel(tick: &Tick, pixels: usize) -> usize {
    ((tick.fraction * pixels as f64) as usize).min(pixels - 1)
}
