//! The palette, and the scale that gives each value its place in it.

/// The palette starts with this many shades of the colour map, followed by the next three entries.
pub const SHADE_COUNT: u8 = 253;
pub const MISSING: u8 = SHADE_COUNT;
/// Also the colour of a pixel in which no cell lies.
pub const BACKGROUND: u8 = SHADE_COUNT + 1;
pub const FOREGROUND: u8 = SHADE_COUNT + 2;

/// No map has the grey of missing values.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum ColourMap {
    Viridis,
    Magma,
    Turbo,
    BlueRed,
    BrownTeal,
}

impl ColourMap {
    /// Red, green and blue for each of 256 entries.
    pub fn palette(self) -> Vec<u8> {
        let shade = |shade: u8| {
            let (gradient, shade) = match self {
                Self::Viridis => (colorous::VIRIDIS, shade),
                Self::Magma => (colorous::MAGMA, shade),
                Self::Turbo => (colorous::TURBO, shade),
                Self::BlueRed => (colorous::RED_BLUE, SHADE_COUNT - 1 - shade),
                Self::BrownTeal => (colorous::BROWN_GREEN, shade),
            };
            gradient.eval_rational(shade.into(), SHADE_COUNT.into()).as_array()
        };
        (0..SHADE_COUNT).map(shade).chain([[190; 3], [255; 3], [30; 3]]).flatten().collect()
    }
}

/// The values at the ends of the colour bar, and the spacing between them.
pub struct Scale {
    pub low: f64,
    pub high: f64,
    pub is_logarithmic: bool,
}

impl Scale {
    /// How far along the bar a value lies. It is outside 0 to 1 for a value beyond the ends.
    pub fn fraction(&self, value: f64) -> f64 {
        // The difference of two halves cannot overflow.
        let position =
            |value: f64| if self.is_logarithmic { value.max(0.0).ln() } else { value / 2.0 };
        let low = position(self.low);
        (position(value) - low) / (position(self.high) - low)
    }

    /// A value beyond the ends gets the first or the last shade.
    pub fn shade(&self, value: f64) -> u8 {
        ((self.fraction(value) * f64::from(SHADE_COUNT)) as u8).min(SHADE_COUNT - 1)
    }
}
