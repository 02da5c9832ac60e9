//! Chooses what is drawn of a frame: two dimensions or the cells of a mesh, and one index of the rest.

use ncfeed::{Channel, Dimension, Direction, Field, Geometry, Series, Span};

use super::axis::units;
use super::centres::{CentreVariables, Centres};
use super::grid::{self, GridSide};
use super::mesh;
use super::plot::{Plot, Size};
use super::refusal::Refusal;
use crate::coordinates::describe_point;
use crate::error::CommandError;

/// The cells of a side are listed in memory, so their number is limited.
const MAX_SIDE_POINTS: usize = 1 << 24;

/// `ACROSS,UP`.
pub fn parse_axes(text: &str) -> Result<[String; 2], &'static str> {
    match text.split_once(',') {
        Some((across, up)) if across != up => Ok([across.into(), up.into()]),
        _ => Err("expected two different dimensions, such as lat,lev"),
    }
}

pub struct Plane {
    /// Loads only what is drawn.
    pub channel: Channel,
    /// Says which index is drawn of each other dimension.
    pub levels: Vec<String>,
    layout: Layout,
    /// Of the last frame.
    plot: Option<Plot>,
}

enum Layout {
    /// The positions of the dimensions across and up, and those two before the selection.
    Grid { sides: [usize; 2], whole: Vec<Dimension> },
    /// With the centres of the last frame.
    Centres { variables: CentreVariables, last: Option<Centres> },
}

impl Plane {
    /// `axes` names the dimensions to draw, if the user has chosen them.
    pub fn find(
        series: &Series,
        mut channel: Channel,
        axes: Option<&[String; 2]>,
    ) -> Result<Self, Refusal> {
        let variable = series.variable(channel.variable())?;
        let dimensions = series.dimensions(&channel)?;
        let refuse = |problem: &str| {
            Refusal::NotDrawable(format!("its frame ({}) {problem}", describe(&dimensions)))
        };
        if dimensions.iter().any(|dimension| dimension.len() == 0) {
            return Err(refuse("is empty"));
        }
        let geometry = series.geometry(&channel, 0)?;
        let sides = match axes {
            Some([across, up]) => {
                Some([position_of(&dimensions, across)?, position_of(&dimensions, up)?])
            }
            None => choose_sides(&dimensions),
        };
        let centres = match CentreVariables::find(series, &variable, &dimensions, &geometry) {
            Some(centres) if axes.is_none() && are_centres_drawn(&centres, &dimensions)? => {
                Some(centres)
            }
            _ => None,
        };
        let drawn: Vec<usize> = match (&centres, sides) {
            (Some(centres), _) => centres
                .dimensions
                .iter()
                .map(|name| position_of(&dimensions, name))
                .collect::<Result<_, _>>()?,
            (None, Some(sides)) => sides.into(),
            (None, None) => {
                let hint = match (variable.step_axis(), dimensions.len()) {
                    (None, _) => "",
                    (Some(_), 0) => {
                        "; if the steps are stations or events, --step-dim none maps them"
                    }
                    (Some(_), _) => "; --step-dim none draws the steps as a second dimension",
                };
                return Err(refuse(&format!("is no 2-D grid and has no cell centres{hint}")));
            }
        };

        let mut levels = Vec::new();
        for (_, dimension) in
            dimensions.iter().enumerate().filter(|(position, _)| !drawn.contains(position))
        {
            let index = dimension.indices().next().unwrap_or(0);
            levels.push(describe_level(dimension, index));
            // A selection applies to every dimension of its name.
            let is_drawn = drawn.iter().any(|&side| dimensions[side].name() == dimension.name());
            // A selection by one label stays, so that every file is checked for the label.
            if !is_drawn && dimension.len() > 1 {
                channel = channel.select(dimension.name(), Span::from(index..index + 1));
            }
        }

        let layout = match centres {
            Some(variables) => Layout::Centres { variables, last: None },
            None => {
                let sides = [drawn[0], drawn[1]];
                let unselected = series.dimensions(&Channel::new(variable.name()))?;
                let whole = sides.map(|side| {
                    let selected = &dimensions[side];
                    let same = unselected.iter().find(|other| other.name() == selected.name());
                    // The file has no dimension of stations.
                    same.unwrap_or(selected).clone()
                });
                Layout::Grid { sides, whole: whole.into() }
            }
        };
        Ok(Self { channel, levels, layout, plot: None })
    }

    /// The plot for a frame. It is laid out again, at the same size, if the centres have moved, as those
    /// of a swath or a moving nest do.
    pub fn plot(&mut self, field: &Field<'_>, size: Option<Size>) -> Result<&Plot, Refusal> {
        let size = self.plot.as_ref().map(|plot| Size::Exact(plot.size)).or(size);
        let no_geometry = || Refusal::Other(CommandError::Bug("lost a frame's geometry".into()));
        let geometry = field.geometry().ok_or_else(no_geometry)?;
        let plot = match &mut self.layout {
            Layout::Grid { sides, whole } => match self.plot.take() {
                Some(plot) => plot,
                None => {
                    let [across, up] =
                        [0, 1].map(|side| grid_side(field, sides[side], &whole[side], &geometry));
                    grid::plot(&across?, &up?, size)
                }
            },
            Layout::Centres { variables, last } => {
                let centres = variables.read(&geometry)?;
                let count: usize = field.shape().iter().product();
                if centres.x.len() != count || centres.y.len() != count {
                    let reason =
                        format!("a frame of {count} values has {} cell centres", centres.x.len());
                    return Err(Refusal::NotDrawable(reason));
                }
                let unmoved = self.plot.take().filter(|_| last.as_ref() == Some(&centres));
                let centres = last.insert(centres);
                unmoved.map_or_else(|| mesh::plot(centres, &variables.measures, size), Ok)?
            }
        };
        Ok(self.plot.insert(plot))
    }
}

fn grid_side(
    field: &Field<'_>,
    position: usize,
    whole: &Dimension,
    geometry: &Geometry,
) -> Result<GridSide, Refusal> {
    let dimension = &field.dimensions()[position];
    if dimension.len() > MAX_SIDE_POINTS {
        let (name, len) = (dimension.name(), dimension.len());
        return Err(Refusal::NotDrawable(format!(
            "{name} has {len} points, but the limit is {MAX_SIDE_POINTS}; select fewer"
        )));
    }
    let stride = field.shape()[position + 1..].iter().product();
    Ok(GridSide::new(dimension, whole, stride, geometry)?)
}

fn position_along(dimensions: &[Dimension], direction: Direction) -> Option<usize> {
    dimensions.iter().rposition(|dimension| dimension.direction() == Some(direction))
}

fn position_of(dimensions: &[Dimension], name: &str) -> Result<usize, Refusal> {
    dimensions.iter().position(|dimension| dimension.name() == name).ok_or_else(|| {
        let message = format!("cannot draw along {name:?}: frames have ({})", describe(dimensions));
        Refusal::Other(CommandError::Usage(message))
    })
}

/// The positions of the dimensions across and up. Dimensions with several points come first; of those the
/// horizontal, then the vertical, and then the last.
fn choose_sides(dimensions: &[Dimension]) -> Option<[usize; 2]> {
    let has_plane = dimensions.iter().filter(|dimension| dimension.len() > 1).count() > 1;
    let mut positions: Vec<usize> = (0..dimensions.len()).collect();
    positions.sort_by_key(|&position| {
        let dimension = &dimensions[position];
        let preference = match dimension.direction() {
            Some(Direction::X | Direction::Y) => 2,
            Some(_) => 1,
            None => 0,
        };
        (has_plane && dimension.len() > 1, preference, dimension.len() > 1)
    });
    let mut sides = [positions.pop()?, positions.pop()?];
    sides.sort_by_key(|&position| {
        let upwardness = match dimensions[position].direction() {
            Some(Direction::X) => 0,
            None => 1,
            Some(Direction::Y) => 2,
            Some(_) => 3,
        };
        (upwardness, std::cmp::Reverse(position))
    });
    Some(sides)
}

/// Centres are not used where the grid has x and y axes of its own, or where the selection leaves a section.
fn are_centres_drawn(centres: &CentreVariables, dimensions: &[Dimension]) -> Result<bool, Refusal> {
    let has_axis = |direction| -> Result<bool, Refusal> {
        let Some(position) = position_along(dimensions, direction) else { return Ok(false) };
        let coordinate = dimensions[position].coordinate()?;
        Ok(coordinate.is_some_and(|coordinate| units(&coordinate.attributes()).is_some()))
    };
    // The axes of a grid with tiles, such as a cubed sphere, cannot hold for all of them.
    if centres.dimensions.len() <= 2 && has_axis(Direction::X)? && has_axis(Direction::Y)? {
        return Ok(false);
    }
    let (of_centres, others): (Vec<_>, Vec<_>) = dimensions
        .iter()
        .filter(|dimension| dimension.len() > 1)
        .partition(|dimension| centres.dimensions.iter().any(|name| name == dimension.name()));
    let is_section = centres.dimensions.len() > 1 && of_centres.len() == 1 && !others.is_empty();
    Ok(!is_section)
}

fn describe(dimensions: &[Dimension]) -> String {
    if dimensions.is_empty() {
        return "one value".into();
    }
    let describe = |dimension: &Dimension| format!("{} {}", dimension.name(), dimension.len());
    dimensions.iter().map(describe).collect::<Vec<_>>().join(", ")
}

/// Describes the first point of a dimension, which is at `index` in the file.
fn describe_level(dimension: &Dimension, index: usize) -> String {
    let name = dimension.name();
    match describe_point(dimension, 0) {
        Some(point) => format!("{name} {point} (index {index})"),
        None => format!("{name} index {index}"),
    }
}

#[cfg(test)]
mod tests {
    use ncfeed::{Device, Frames};

    use super::*;

    #[test]
    fn listed_indices_are_drawn_in_their_places_with_gaps_between() {
        let series = Series::open("data/storm").unwrap();
        let channel = Channel::new("T").pick("lev", [4]).pick("lon", [5, 0, 1]);
        let Ok(mut plane) = Plane::find(&series, channel, None) else { panic!("no plane") };
        assert_eq!(plane.levels, ["lev 500 hPa (index 4)"]);
        let builder = Frames::builder(&series).variables([plane.channel.clone()]);
        let window = builder.device(Device::host()).build().unwrap().next().unwrap().unwrap();
        let size = Some(Size::Exact([60, 37]));
        let Ok(plot) = plane.plot(&window[0].field("T").unwrap(), size) else { panic!("no plot") };
        assert_eq!(plot.table.columns, [[1], [2], [0]]);
        let bins = [Some(0), Some(1), None, None, None, Some(2)];
        assert_eq!(plot.table.bin_of_pixel[..60], *bins.map(|bin| [bin; 10]).as_flattened());
    }
}
