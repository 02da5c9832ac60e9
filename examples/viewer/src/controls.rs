//! The sliders and the camera, and what the pointer does to them. Positions are pixels from the top left.

/// The height of each slider's row, and the gap at each of its ends. The shader draws them.
pub const ROW_PIXELS: f32 = 22.0;

/// What the pointer can drag.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Handle {
    /// The top slider.
    Time,
    /// The middle slider, which cuts the volume off above a level.
    Level,
    /// One end of the colour range, on the bottom slider: 0 for the low end and 1 for the high.
    Colour(usize),
    /// The volume itself.
    Camera,
}

/// Each slider's position is from 0 to 1.
#[derive(Debug, Clone, Copy)]
pub struct Controls {
    /// Of the step that is shown or sought.
    pub time: f32,
    /// Of the highest level that is shown.
    pub level: f32,
    /// Of the values that get the first colour and the last.
    pub colours: [f32; 2],
    /// How far the volume is turned and tilted, in radians.
    pub angles: [f32; 2],
}

impl Default for Controls {
    fn default() -> Self {
        Self { time: 0.0, level: 1.0, colours: [0.0, 1.0], angles: [-0.45, 0.6] }
    }
}

fn slider_position(x: f32, [width, _]: [f32; 2]) -> f32 {
    ((x - ROW_PIXELS) / (width - 2.0 * ROW_PIXELS).max(1.0)).clamp(0.0, 1.0)
}

impl Controls {
    /// What lies under the pointer, in a picture of `size`.
    pub fn handle_at(&self, [x, y]: [f32; 2], size: [f32; 2]) -> Handle {
        let [low, high] = self.colours;
        match ((size[1] - y) / ROW_PIXELS) as u32 {
            0 => Handle::Colour(usize::from(slider_position(x, size) > low.midpoint(high))),
            1 => Handle::Level,
            2 => Handle::Time,
            _ => Handle::Camera,
        }
    }

    /// Moves a handle with the pointer.
    pub fn drag(&mut self, handle: Handle, from: [f32; 2], to: [f32; 2], size: [f32; 2]) {
        const RADIANS_PER_PIXEL: f32 = 0.006;
        const MIN_COLOUR_RANGE: f32 = 0.01;
        let position = slider_position(to[0], size);
        match handle {
            Handle::Time => self.time = position,
            Handle::Level => self.level = position,
            Handle::Colour(0) => self.colours[0] = position.min(self.colours[1] - MIN_COLOUR_RANGE),
            Handle::Colour(_) => self.colours[1] = position.max(self.colours[0] + MIN_COLOUR_RANGE),
            Handle::Camera => {
                self.angles[0] -= (to[0] - from[0]) * RADIANS_PER_PIXEL;
                self.angles[1] =
                    (self.angles[1] + (to[1] - from[1]) * RADIANS_PER_PIXEL).clamp(0.05, 1.55);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SIZE: [f32; 2] = [244.0, 300.0];

    #[test]
    fn each_row_drags_its_own_slider_and_the_colour_range_stays_open() {
        let mut controls = Controls::default();
        let mut drag = |from: [f32; 2], x| {
            controls.drag(controls.handle_at(from, SIZE), from, [x, 0.0], SIZE);
            (controls.time, controls.level, controls.colours)
        };
        assert_eq!(drag([30.0, 245.0], 72.0), (0.25, 1.0, [0.0, 1.0]));
        assert_eq!(drag([30.0, 267.0], -9.0), (0.25, 0.0, [0.0, 1.0]));
        assert_eq!(drag([200.0, 290.0], 122.0), (0.25, 0.0, [0.0, 0.5]));
        assert_eq!(drag([30.0, 290.0], 999.0), (0.25, 0.0, [0.49, 0.5]));
        assert_eq!(drag([30.0, 100.0], 999.0), (0.25, 0.0, [0.49, 0.5]));
    }
}
