//! Chooses what is drawn of a frame: two dimensions or the cells of a mesh, and one index of the rest.

use ncfeed::{Channel, Dimension, Direction, Field, Series, Span};

use super::axis::units;
use super::centres::{CentreVariables, Centres};
use super::grid::{self, GridSide};
use super::mesh;
use super::plot::{Plot, Size};
use super::refusal::Refusal;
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
    Grid { across: GridSide, up: GridSide },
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
        let centres = match CentreVariables::find(series, &variable, &geometry) {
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
            levels.push(describe_level(dimension, index)?);
            // A selection applies to every dimension of its name.
            if drawn.iter().all(|&position| dimensions[position].name() != dimension.name()) {
                channel = channel.select(dimension.name(), Span::from(index..index + 1));
            }
        }

        let layout = match centres {
            Some(variables) => Layout::Centres { variables, last: None },
            None => {
                let loaded = series.dimensions(&channel)?;
                let whole = series.dimensions(&Channel::new(variable.name()))?;
                let side = |position: usize| {
                    let dimension = &dimensions[position];
                    if dimension.len() > MAX_SIDE_POINTS {
                        // A coordinate that is too long to read has its own error.
                        dimension.coordinate()?;
                        return Err(refuse(&format!(
                            "exceeds the limit of {MAX_SIDE_POINTS} points on a side; select fewer"
                        )));
                    }
                    let stride = loaded[position + 1..]
                        .iter()
                        .map(Dimension::len)
                        .fold(1, usize::saturating_mul);
                    Ok(GridSide::new(dimension, &whole[position], stride, &geometry)?)
                };
                Layout::Grid { across: side(drawn[0])?, up: side(drawn[1])? }
            }
        };
        Ok(Self { channel, levels, layout, plot: None })
    }

    /// The plot for a frame. It is laid out again, at the same size, if the centres have moved, as those
    /// of a swath or a moving nest do.
    pub fn plot(&mut self, field: &Field<'_>, size: Option<Size>) -> Result<&Plot, Refusal> {
        let size = self.plot.as_ref().map(|plot| Size::Exact(plot.size)).or(size);
        let plot = match &mut self.layout {
            Layout::Grid { across, up } => {
                self.plot.take().unwrap_or_else(|| grid::plot(across, up, size))
            }
            Layout::Centres { variables, last } => {
                let no_geometry =
                    || Refusal::Other(CommandError::Bug("lost a frame's geometry".into()));
                let centres = variables.read(&field.geometry().ok_or_else(no_geometry)?)?;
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
fn describe_level(dimension: &Dimension, index: usize) -> Result<String, Refusal> {
    let name = dimension.name();
    let Some(coordinate) = dimension.coordinate()? else {
        return Ok(format!("{name} index {index}"));
    };
    let value = format!(
        "{} {}",
        coordinate.values()[0] as f32,
        units(&coordinate.attributes()).unwrap_or_default()
    );
    Ok(format!("{name} {} (index {index})", value.trim_end()))
}
