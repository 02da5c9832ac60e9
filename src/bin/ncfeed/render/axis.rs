//! One side of a plot: what it measures, and between which values.

use ncfeed::Attributes;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Quantity {
    /// In degrees east.
    Longitude,
    /// In degrees north.
    Latitude,
    /// An index in the file.
    Index,
    Other,
}

impl Quantity {
    /// A rotated pole's degrees are `Other`, because they are not the Earth's.
    pub fn of(name: &str, attributes: &Attributes) -> Self {
        let name = name.rsplit('/').next().unwrap_or_default().to_ascii_lowercase();
        let standard_name = attributes.text("standard_name").unwrap_or_default();
        let units = attributes.text("units").unwrap_or("degrees").to_ascii_lowercase();
        let compass_point =
            units.strip_prefix("degree").map(|rest| rest.trim_start_matches(['s', '_', ' ']));
        let is = |full_name: &str, direction: &str| {
            let is_named =
                standard_name == full_name || [full_name, &full_name[..3]].contains(&&*name);
            match compass_point {
                Some("") => is_named,
                Some(point) => direction.starts_with(point),
                None => is_named && is_in_radians(attributes),
            }
        };
        if standard_name.starts_with("grid_") {
            Self::Other
        } else if is("longitude", "east") {
            Self::Longitude
        } else if is("latitude", "north") {
            Self::Latitude
        } else {
            Self::Other
        }
    }

    pub fn is_geographic(self) -> bool {
        matches!(self, Self::Longitude | Self::Latitude)
    }
}

fn is_in_radians(attributes: &Attributes) -> bool {
    attributes.text("units").is_some_and(|units| units.starts_with("rad"))
}

/// The units of a coordinate, unless it is a plain number.
pub fn units(attributes: &Attributes) -> Option<&str> {
    attributes.text("units").filter(|units| !["", "1"].contains(units))
}

/// What the numbers along an axis mean.
#[derive(Clone)]
pub struct Measure {
    pub quantity: Quantity,
    pub name: String,
    pub units: Option<String>,
    /// Turns a value of the file into `units`.
    pub factor: f64,
}

impl Measure {
    pub fn of(name: &str, attributes: &Attributes) -> Self {
        match Quantity::of(name, attributes) {
            quantity if quantity.is_geographic() => {
                Self::geographic(quantity, name, is_in_radians(attributes))
            }
            quantity => {
                let units = units(attributes).map(Into::into);
                Self { quantity, name: name.into(), units, factor: 1.0 }
            }
        }
    }

    pub fn geographic(quantity: Quantity, name: &str, is_in_radians: bool) -> Self {
        let factor = if is_in_radians { 1f64.to_degrees() } else { 1.0 };
        Self { quantity, name: name.into(), units: Some("degrees".into()), factor }
    }

    pub fn index(dimension: &str) -> Self {
        let units = Some("index".into());
        Self { quantity: Quantity::Index, name: dimension.into(), units, factor: 1.0 }
    }

    pub fn title(&self) -> String {
        match &self.units {
            Some(units) if !self.quantity.is_geographic() => format!("{} ({units})", self.name),
            _ => self.name.clone(),
        }
    }
}

pub struct Axis {
    pub measure: Measure,
    /// The value at the left or the top edge.
    pub start: f64,
    /// The value at the right or the bottom edge.
    pub end: f64,
}

impl Axis {
    pub fn length(&self) -> f64 {
        (self.end - self.start).abs()
    }

    /// How far from the start to the end a value lies.
    pub fn fraction(&self, value: f64) -> f64 {
        (value - self.start) / (self.end - self.start)
    }

    /// Which of `pixels` a value lies in, or else the nearest.
    pub fn pixel(&self, value: f64, pixels: usize) -> usize {
        ((self.fraction(value) * pixels as f64) as usize).min(pixels - 1)
    }

    /// The value at the middle of one of `pixels`.
    pub fn value_at(&self, pixel: usize, pixels: usize) -> f64 {
        self.start + (self.end - self.start) * (pixel as f64 + 0.5) / pixels as f64
    }
}
