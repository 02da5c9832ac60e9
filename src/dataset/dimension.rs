//! A dimension of a frame: its coordinate, and which way it points.

use std::fmt;
use std::sync::Arc;

use super::Attributes;
use super::home::FileVariable;
use super::step_dim::auxiliary_coordinates;
use crate::Result;
use crate::layout::{Indices, Variable};
use crate::util::names::named;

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

/// One dimension of a frame, after the channel's selection.
#[derive(Clone)]
pub struct Dimension {
    home: FileVariable,
    /// Its position among the variable's dimensions.
    axis: usize,
    indices: Indices,
}

#[expect(clippy::len_without_is_empty, reason = "a dimension has a length, and is no container")]
impl Dimension {
    pub(super) fn new(home: &FileVariable, axis: usize, indices: &Indices) -> Self {
        Self { home: home.clone(), axis, indices: indices.clone() }
    }

    /// Those of a frame that holds these indices of each.
    pub(super) fn all(home: &FileVariable, frame: &[Indices]) -> Vec<Self> {
        home.frame().zip(frame).map(|((axis, _), indices)| Self::new(home, axis, indices)).collect()
    }

    /// Its name in the file.
    pub fn name(&self) -> &str {
        &self.home.variable().dimensions[self.axis].name
    }

    /// How many points the frame has along it.
    pub fn len(&self) -> usize {
        self.indices.len()
    }

    /// The file's index of each of those points.
    pub fn indices(&self) -> impl ExactSizeIterator<Item = usize> + use<> {
        self.indices.iter()
    }

    /// The variable named like the dimension, or else the only one along it that the `coordinates`
    /// attribute names. A long one is read from the file.
    pub fn coordinate(&self) -> Result<Option<Coordinate>> {
        let Some((index, variable)) = self.variable() else { return Ok(None) };
        let all = self.home.member.coordinate(index)?;
        let values = self.indices().map(|at| all[at]).collect();
        Ok(Some(Coordinate { variable: Arc::clone(variable), values }))
    }

    /// Found by its coordinate's attributes, and else by its name.
    pub fn direction(&self) -> Option<Direction> {
        let by_attributes = self.variable().and_then(|(_, variable)| by_attributes(variable));
        by_attributes.or_else(|| by_name(self.name()))
    }

    fn variable(&self) -> Option<(usize, &Arc<Variable>)> {
        let (header, user) = (&self.home.member.file.header, self.home.variable());
        let dimension = &user.dimensions[self.axis];
        let index = header.coordinate(user, dimension).or_else(|| {
            let mut along = auxiliary_coordinates(header, user)
                .filter(|&at| header.variables[at].dimensions == std::slice::from_ref(dimension));
            along.next().filter(|first| along.all(|other| other == *first))
        })?;
        Some((index, &header.variables[index])).filter(|(_, variable)| variable.dtype.is_some())
    }
}

impl fmt::Debug for Dimension {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Dimension({} {})", self.name(), self.len())
    }
}

/// Where the points of a [`Dimension`] lie.
#[derive(Clone)]
pub struct Coordinate {
    variable: Arc<Variable>,
    values: Vec<f64>,
}

impl Coordinate {
    /// The variable's name.
    pub fn name(&self) -> &str {
        &self.variable.name
    }

    /// One for each point of the frame, as the file gives it: longitudes jump at the seam.
    pub fn values(&self) -> &[f64] {
        &self.values
    }

    /// All of its attributes.
    pub fn attributes(&self) -> Attributes {
        Attributes(Arc::clone(&self.variable))
    }

    /// A text attribute, such as `units`.
    pub fn text_attribute(&self, name: &str) -> Option<&str> {
        self.variable.text(name)
    }

    /// Whether it is in degrees east, which wrap round.
    pub fn is_longitude(&self) -> bool {
        let name = self.variable.own_name().to_ascii_lowercase();
        let has_bare_units =
            self.variable.text("units").is_none_or(|units| units.starts_with("degree"));
        has_units(&self.variable, &EAST)
            || (has_bare_units
                && (["lon", "longitude"].contains(&&*name)
                    || self.variable.text("standard_name") == Some("longitude")))
    }
}

impl fmt::Debug for Coordinate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Coordinate({}, {:?})", self.name(), self.values)
    }
}

const EAST: [&str; 4] = ["degreeseast", "degreeeast", "degreese", "degreee"];
const NORTH: [&str; 4] = ["degreesnorth", "degreenorth", "degreesn", "degreen"];
const PRESSURE: [&str; 6] = ["pa", "hpa", "mb", "mbar", "millibar", "millibars"];

fn has_units(variable: &Variable, spellings: &[&str]) -> bool {
    let units = variable.text("units").unwrap_or_default().to_ascii_lowercase();
    spellings.contains(&&*units.replace(['_', ' '], ""))
}

pub(super) fn by_attributes(variable: &Variable) -> Option<Direction> {
    let text = |name| variable.text(name).unwrap_or_default().to_ascii_lowercase();
    let (axis, standard) = (text("axis"), text("standard_name"));
    let is = |letter: &str, units: &[&str], word: &str| {
        axis == letter
            || has_units(variable, units)
            || standard.ends_with(word)
            || standard.starts_with(&format!("projection_{letter}_"))
    };
    if is("x", &EAST, "longitude") {
        Some(Direction::X)
    } else if is("y", &NORTH, "latitude") {
        Some(Direction::Y)
    } else {
        (is("z", &PRESSURE, "pressure") || variable.text("positive").is_some())
            .then_some(Direction::Z)
    }
}

pub(super) fn by_name(name: &str) -> Option<Direction> {
    let name = name.to_ascii_lowercase();
    let name =
        name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '_').trim_end_matches("_stag");
    let is = |names: &str| names.split(' ').any(|own| own == name);
    if is("x xc xdim xgrid nx lon lons longitude rlon nlon west_east") {
        Some(Direction::X)
    } else if is("y yc ydim ygrid ny lat lats latitude rlat nlat south_north") {
        Some(Direction::Y)
    } else {
        let is_vertical = is("z nz lev plev ilev height altitude bottom_top")
            || name.contains("level")
            || name.contains("depth");
        is_vertical.then_some(Direction::Z)
    }
}
