//! Recognises the X, Y and Z axes, by a coordinate's attributes or by a name.

use crate::layout::Variable;
use crate::util::names::named;

// Units are compared in lower case, without underscores and spaces.
const EAST_UNITS: [&str; 4] = ["degreeseast", "degreeeast", "degreese", "degreee"];
const NORTH_UNITS: [&str; 4] = ["degreesnorth", "degreenorth", "degreesn", "degreen"];
const PRESSURE_UNITS: [&str; 6] = ["pa", "hpa", "mb", "mbar", "millibar", "millibars"];

/// Which way a dimension runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Direction {
    /// Along longitude, or a projection's x.
    X,
    /// Along latitude, or a projection's y.
    Y,
    /// Through levels, heights or depths.
    Z,
}

named!(Direction, "direction": X = "x", Y = "y", Z = "z");

pub(crate) fn from_attributes(coordinate: &Variable) -> Option<Direction> {
    let lowercase = |name| coordinate.text(name).unwrap_or_default().to_ascii_lowercase();
    let axis = lowercase("axis");
    let standard_name = lowercase("standard_name");
    let holds = |letter: &str, units: &[&str], quantity: &str| {
        has_units(coordinate, units)
            || standard_name.ends_with(quantity)
            || standard_name.starts_with(&format!("projection_{letter}_"))
    };
    // What a coordinate holds outranks its `axis`, which some files copy from x to y.
    match &*axis {
        _ if holds("x", &EAST_UNITS, "longitude") => Some(Direction::X),
        _ if holds("y", &NORTH_UNITS, "latitude") => Some(Direction::Y),
        "x" => Some(Direction::X),
        "y" => Some(Direction::Y),
        "z" => Some(Direction::Z),
        _ if holds("z", &PRESSURE_UNITS, "pressure") => Some(Direction::Z),
        _ => coordinate.text("positive").map(|_| Direction::Z),
    }
}

/// Ignores case, a trailing number, and WRF's `_stag`.
pub(crate) fn from_name(name: &str) -> Option<Direction> {
    let name = name.to_ascii_lowercase();
    let stem =
        name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '_').trim_end_matches("_stag");
    let is_one_of = |names: &str| names.split(' ').any(|known| known == stem);
    if is_one_of("x xc xdim xgrid nx lon lons longitude rlon nlon west_east") {
        Some(Direction::X)
    } else if is_one_of("y yc ydim ygrid ny lat lats latitude rlat nlat south_north") {
        Some(Direction::Y)
    } else {
        let is_vertical = is_one_of("z nz lev plev ilev height altitude bottom_top")
            || stem.contains("level")
            || stem.contains("depth");
        is_vertical.then_some(Direction::Z)
    }
}

/// Whether a coordinate is in degrees east, and so wraps round.
pub(crate) fn is_longitude(coordinate: &Variable) -> bool {
    has_units(coordinate, &EAST_UNITS) || is_angle_named(coordinate, "lon", "longitude")
}

/// Whether a coordinate is in degrees north.
pub(crate) fn is_latitude(coordinate: &Variable) -> bool {
    has_units(coordinate, &NORTH_UNITS) || is_angle_named(coordinate, "lat", "latitude")
}

fn is_angle_named(coordinate: &Variable, short_name: &str, standard_name: &str) -> bool {
    let name = coordinate.base_name().to_ascii_lowercase();
    let has_name = [short_name, standard_name].contains(&&*name)
        || coordinate.text("standard_name") == Some(standard_name);
    has_name && coordinate.text("units").is_none_or(|units| units.starts_with("degree"))
}

/// Whether a coordinate is in degrees north, of the Earth's pole or of a rotated one.
pub(crate) fn is_grid_latitude(coordinate: &Variable) -> bool {
    is_latitude(coordinate) || is_angle_named(coordinate, "rlat", "grid_latitude")
}

/// Whether a coordinate is in degrees east, round the Earth's axis or round a rotated one.
pub(crate) fn is_grid_longitude(coordinate: &Variable) -> bool {
    is_longitude(coordinate) || is_angle_named(coordinate, "rlon", "grid_longitude")
}

fn has_units(variable: &Variable, spellings: &[&str]) -> bool {
    let units = variable.text("units").unwrap_or_default().to_ascii_lowercase();
    spellings.contains(&&*units.replace(['_', ' '], ""))
}
