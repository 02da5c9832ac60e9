//! Puts coordinate values into words, in their units.

use ncfeed::{Coordinate, Dimension, StationCell};

/// A selection of up to this many points is listed, and a longer one is given by its ends.
const MAX_LISTED_SELECTED: usize = 6;

/// How the values of a coordinate are written.
pub enum Units {
    DegreesNorth,
    DegreesEast,
    /// Empty if there are none.
    Other(String),
}

impl Units {
    pub fn of(coordinate: &Coordinate) -> Self {
        match coordinate {
            _ if coordinate.is_latitude() => Self::DegreesNorth,
            _ if coordinate.is_longitude() => Self::DegreesEast,
            _ => Self::from_attribute(coordinate.text_attribute("units")),
        }
    }

    pub fn from_attribute(units: Option<&str>) -> Self {
        Self::Other(units.filter(|units| *units != "1").unwrap_or_default().into())
    }

    /// Such as `850, 500 hPa` or `30°S to 60°N`.
    pub fn join(&self, values: &[f64], separator: &str) -> String {
        let degrees = |value: f64, positive: &str, negative: &str| match value {
            // An axis that was summed up from its end misses zero by a rounding error.
            -1e-9..1e-9 => "0°".into(),
            _ if value.is_nan() => "missing".into(),
            ..0.0 => format!("{}°{negative}", format_number(-value)),
            _ => format!("{}°{positive}", format_number(value)),
        };
        let format = |&value: &f64| match self {
            Self::DegreesNorth => degrees(value, "N", "S"),
            Self::DegreesEast => degrees(value, "E", "W"),
            Self::Other(_) => format_number(value),
        };
        let joined = values.iter().map(format).collect::<Vec<_>>().join(separator);
        match self {
            Self::Other(units) if !units.is_empty() => format!("{joined} {units}"),
            _ => joined,
        }
    }

    /// The distance between two values, such as `0.5°`.
    pub fn format_distance(&self, distance: f64) -> String {
        match self {
            Self::Other(_) => self.join(&[distance], ""),
            _ => format!("{}°", format_number(distance)),
        }
    }

    /// The change from each value to the next. Longitudes take the short way round.
    pub fn changes(&self, values: &[f64]) -> impl Iterator<Item = f64> + Clone {
        values.windows(2).map(move |pair| match (self, pair[1] - pair[0]) {
            (Self::DegreesEast, change) => change - 360.0 * (change / 360.0).round(),
            (_, change) => change,
        })
    }

    /// The first and last of values that run one way, and else the least and the greatest.
    pub fn format_range(&self, values: &[f64]) -> String {
        let changes = self.changes(values);
        let runs_one_way = changes.clone().all(|change| change > 0.0)
            || changes.clone().all(|change| change < 0.0);
        let ends = match values {
            [first, .., last] if runs_one_way => Some([*first, *last]),
            _ => extremes(values),
        };
        ends.map_or("no values".into(), |ends| self.join(&ends, " to "))
    }
}

/// The least and the greatest of the values that are not missing.
pub fn extremes(values: &[f64]) -> Option<[f64; 2]> {
    let present = values.iter().copied().filter(|value| !value.is_nan());
    Some([present.clone().reduce(f64::min)?, present.reduce(f64::max)?])
}

/// A whole number in full, and any other with the digits that tell `f32` values apart.
pub fn format_number(value: f64) -> String {
    match value.abs() {
        0.0 => "0".into(),
        1e-4..1e5 => (value as f32).to_string(),
        1e5..1e16 => value.to_string(),
        _ if f64::from(value as f32) == value => format!("{:e}", value as f32),
        _ => format!("{value:e}"),
    }
}

/// What tells a dimension's points apart.
enum PointNames {
    Labels(Vec<String>),
    Values(Coordinate),
}

impl PointNames {
    /// `None` if the dimension has no coordinate that can be read.
    fn of(dimension: &Dimension) -> Option<Self> {
        let coordinate = dimension.coordinate().ok().flatten();
        // Numbers in units say more than labels do, unless they belong to an auxiliary coordinate.
        let is_measured = coordinate.as_ref().is_some_and(|coordinate| {
            coordinate.name().ends_with(dimension.name())
                && coordinate.text_attribute("units").is_some()
        });
        let labels = if is_measured { None } else { dimension.labels().ok().flatten() };
        labels.map(Self::Labels).or(coordinate.map(Self::Values))
    }
}

/// Such as `500 hPa` or `atlantic`. `None` if the dimension has no coordinate that can be read.
pub fn describe_point(dimension: &Dimension, point: usize) -> Option<String> {
    Some(match PointNames::of(dimension)? {
        PointNames::Labels(mut labels) => labels.swap_remove(point),
        PointNames::Values(coordinate) => {
            Units::of(&coordinate).join(&coordinate.values()[point..=point], "")
        }
    })
}

/// Such as `lat 30°N to 60°N (61 points)`. `None` as for [`describe_point`].
pub fn describe_selected(dimension: &Dimension) -> Option<String> {
    let name = dimension.name();
    let len = dimension.len();
    let is_short = len <= MAX_LISTED_SELECTED;
    let points = match PointNames::of(dimension)? {
        PointNames::Labels(labels) if is_short => labels.join(", "),
        PointNames::Labels(labels) => format!("{} to {}", labels[0], labels[len - 1]),
        PointNames::Values(coordinate) if is_short => {
            Units::of(&coordinate).join(coordinate.values(), ", ")
        }
        PointNames::Values(coordinate) => Units::of(&coordinate).format_range(coordinate.values()),
    };
    Some(if is_short {
        format!("{name} {points}")
    } else {
        format!("{name} {points} ({len} points)")
    })
}

/// Such as `Miami: the cell at 26°N, 80°W, 29.9 km away`.
pub fn describe_cell(cell: &StationCell) -> String {
    format!(
        "{}: the cell at {}, {}, {:.1} km away",
        cell.station().name(),
        Units::DegreesNorth.join(&[cell.latitude()], ""),
        Units::DegreesEast.join(&[cell.longitude()], ""),
        cell.distance_km()
    )
}
