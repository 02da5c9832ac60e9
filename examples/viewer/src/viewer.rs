//! What a window and the pictures off screen have in common: one tick of the viewer.

use ncfeed::ops::Reducer;
use ncfeed::{Dimension, Direction, Field, Frames};

use crate::Result;
use crate::controls::Controls;
use crate::graphics::Graphics;
use crate::player::Player;
use crate::renderer::{Renderer, VolumeInfo};
use crate::upload::Upload;

/// One variable of a series, with the step that is shown in a texture.
pub struct Viewer {
    /// The frames.
    pub player: Player,
    /// The sliders and the camera.
    pub controls: Controls,
    variable: String,
    shown_step: usize,
    info: VolumeInfo,
    upload: Upload,
    renderer: Renderer,
}

impl Viewer {
    /// Waits for the first step, whose range the colour slider gets.
    pub fn new(
        graphics: &Graphics,
        mut frames: Frames,
        variable: &str,
        format: wgpu::TextureFormat,
    ) -> Result<Self> {
        let window = frames.next().ok_or("the series has no steps")??;
        let field = window[0].field(variable)?;
        let (depth, height, width) = match *field.shape() {
            [height, width] => (1, height, width),
            [depth, height, width] => (depth, height, width),
            _ => {
                return Err(format!(
                    "{variable} has the shape {:?}, which is no map or volume",
                    field.shape()
                )
                .into());
            }
        };
        let size = wgpu::Extent3d {
            width: width.try_into()?,
            height: height.try_into()?,
            depth_or_array_layers: depth.try_into()?,
        };
        let info = describe(&field)?;
        let mut upload = Upload::new(graphics, frames.device(), size)?;
        upload.fill(&field)?;
        Ok(Self {
            player: Player::new(frames),
            controls: Controls::default(),
            variable: variable.into(),
            shown_step: window[0].step(),
            info,
            renderer: Renderer::new(graphics, &upload.texture, format),
            upload,
        })
    }

    /// Takes the next step if it has been loaded, and returns whether it has.
    pub fn tick(&mut self) -> Result<bool> {
        let Some(window) = self.player.tick()? else { return Ok(false) };
        self.upload.fill(&window[0].field(&self.variable)?)?;
        self.shown_step = window[0].step();
        Ok(true)
    }

    /// Submits a picture of the step that is shown.
    pub fn draw(&self, picture: &wgpu::TextureView) {
        let time = self.wanted_step() as f32 / (self.step_count() - 1).max(1) as f32;
        self.renderer.draw(picture, self.info, Controls { time, ..self.controls });
    }

    /// The step that is sought, or else the one that is shown.
    pub fn wanted_step(&self) -> usize {
        self.player.sought().unwrap_or(self.shown_step)
    }

    /// The number of steps of the series.
    pub fn step_count(&self) -> usize {
        self.player.frames.steps().len()
    }

    /// The number of levels of the volume.
    pub fn level_count(&self) -> u32 {
        self.upload.texture.depth_or_array_layers()
    }

    /// The variable, the time and the colour range, for a title.
    pub fn caption(&self) -> String {
        let step = self.shown_step;
        let time = self
            .player
            .frames
            .steps()
            .time(step)
            .map_or(format!("step {step}"), |time| time.to_string());
        let [min, max] = self.info.values;
        let [low, high] = self.controls.colours.map(|position| min + position * (max - min));
        format!("{}, {time}, colours from {low:.2} to {high:.2}", self.variable)
    }
}

fn describe(field: &Field<'_>) -> Result<VolumeInfo> {
    let mut reducer = Reducer::new(field.device().stream()?);
    reducer.start(field)?;
    let summary = reducer.finish()?.remove(0);
    let min = summary.min().unwrap_or(0.0) as f32;
    let max = summary
        .max()
        .map(|max| max as f32)
        .filter(|&max| max > min)
        .unwrap_or(min + min.abs().max(1.0));
    if !(min.is_finite() && max.is_finite()) {
        return Err(
            format!("{} has infinite values, and so no range of colours", field.name()).into()
        );
    }
    check_order(field)?;
    let mut flips = [false; 3];
    for (flip, dimension) in flips.iter_mut().zip(field.dimensions().iter().rev()) {
        *flip = runs_backwards(dimension)?;
    }
    Ok(VolumeInfo { values: [min, max], flips })
}

/// The texture is filled as the frame is stored, so levels must come first, and then rows and columns.
fn check_order(field: &Field<'_>) -> Result<()> {
    let dimensions = field.dimensions();
    let place = |direction| {
        [Direction::Z, Direction::Y, Direction::X].iter().position(|&known| known == direction)
    };
    if dimensions.iter().filter_map(Dimension::direction).map(place).is_sorted() {
        return Ok(());
    }
    let names: Vec<&str> = dimensions.iter().map(Dimension::name).collect();
    Err(format!(
        "{} is stored as ({}), and not as levels, rows and columns",
        field.name(),
        names.join(", ")
    )
    .into())
}

/// Whether the dimension runs west, south or down.
fn runs_backwards(dimension: &Dimension) -> Result<bool> {
    let Some(coordinate) = dimension.coordinate()? else { return Ok(false) };
    let &[first, second, ..] = coordinate.values() else { return Ok(false) };
    let is_pressure = coordinate
        .text_attribute("units")
        .is_some_and(|units| units.ends_with("Pa") || units.ends_with("bar"));
    let grows_downwards = dimension.direction() == Some(Direction::Z)
        && coordinate
            .text_attribute("positive")
            .map_or(is_pressure, |positive| positive.eq_ignore_ascii_case("down"));
    Ok((second < first) != grows_downwards)
}
