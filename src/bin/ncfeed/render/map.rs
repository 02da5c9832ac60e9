//! Finds the map in a frame: its two axes, which way is north, and the level to draw.

use ncfeed::ops::Side;
use ncfeed::{Channel, Device, Dimension, Direction, Frames, Output, Series, VariableInfo};

use crate::error::CommandError;

/// A small grid is enlarged until its longer side has about this many pixels.
const TARGET_LONGER_SIDE: f64 = 640.0;
/// A large grid is downsampled until its longer side has this many pixels.
const MAX_LONGER_SIDE: f64 = 2048.0;
/// Cells are drawn with their true aspect ratio in degrees, up to this limit.
const MAX_ASPECT_RATIO: f64 = 4.0;
/// The direction of a 2-D coordinate is estimated from at most 2048 x 2048 points at its centre.
const SAMPLED_SIDE: usize = 2048;

pub struct Map {
    /// The horizontal and the vertical axis.
    axes: [Axis; 2],
    pub levels: Vec<Level>,
}

struct Axis {
    /// The index of the axis in the frame's shape.
    position: usize,
    points: usize,
    /// The median change of the coordinate from one point to the next. Positive is east or north.
    spacing: Option<f64>,
    /// The units of `spacing`, if it has any.
    units: Option<String>,
}

/// The index that is drawn of a dimension other than the two map axes.
pub struct Level {
    pub dimension: String,
    pub index: usize,
    pub label: String,
}

impl Map {
    /// Finds the map in the frames of `channel`. The inner error says why they cannot be drawn.
    pub fn find(
        series: &Series,
        variable: &VariableInfo,
        channel: &Channel,
    ) -> Result<Result<Self, String>, CommandError> {
        let dimensions = series.dimensions(channel)?;
        let position_along = |direction| {
            dimensions.iter().rposition(|dimension| dimension.direction() == Some(direction))
        };
        let mut axes = match position_along(Direction::X).zip(position_along(Direction::Y)) {
            Some((x, y)) => Some([Axis::new(&dimensions, x)?, Axis::new(&dimensions, y)?]),
            None => None,
        };
        // Coordinates that merely count the points say nothing of north.
        if axes.as_ref().is_none_or(|axes| axes.iter().any(|axis| axis.units.is_none())) {
            axes = curvilinear_axes(series, variable, &dimensions)?.or(axes);
        }
        let Some(axes) = axes.filter(|_| dimensions.iter().all(|dimension| dimension.len() > 0))
        else {
            let shape: Vec<_> = dimensions
                .iter()
                .map(|dimension| format!("{} {}", dimension.name(), dimension.len()))
                .collect();
            return Ok(Err(format!(
                "its frame ({}) is no 2-D grid with points along longitude and latitude, or x and y",
                shape.join(", ")
            )));
        };
        let others = dimensions
            .iter()
            .enumerate()
            .filter(|(position, _)| axes.iter().all(|axis| axis.position != *position));
        let levels =
            others.map(|(_, dimension)| Level::first_of(dimension)).collect::<Result<_, _>>()?;
        Ok(Ok(Self { axes, levels }))
    }

    /// The width and height in pixels.
    pub fn size(&self) -> [usize; 2] {
        let [x, y] = &self.axes;
        let spacings = x.spacing.zip(y.spacing).filter(|_| x.units.is_some() && x.units == y.units);
        let aspect_ratio = spacings
            .map_or(1.0, |(x, y)| (x / y).abs().clamp(1.0 / MAX_ASPECT_RATIO, MAX_ASPECT_RATIO));
        let sides =
            [x.points as f64 * aspect_ratio.max(1.0), y.points as f64 / aspect_ratio.min(1.0)];
        let longer = sides[0].max(sides[1]);
        let scale = (TARGET_LONGER_SIDE / longer).round().max(1.0).min(MAX_LONGER_SIDE / longer);
        sides.map(|side| (side * scale).round().max(1.0) as usize)
    }

    /// The horizontal and vertical sides, with east to the right and north up. Without coordinates,
    /// the file is taken to start in the south-west.
    pub fn sides(&self) -> [Side; 2] {
        let is_descending = |axis: &Axis| axis.spacing.is_some_and(|spacing| spacing < 0.0);
        let [x, y] = &self.axes;
        let [width, height] = self.size();
        [
            Side::new(x.position, width).flipped(is_descending(x)),
            Side::new(y.position, height).flipped(!is_descending(y)),
        ]
    }
}

impl Axis {
    fn new(dimensions: &[Dimension], position: usize) -> Result<Self, CommandError> {
        let coordinate = dimensions[position].coordinate()?;
        let spacing = coordinate.as_ref().and_then(|coordinate| {
            median(coordinate.values().windows(2).map(|pair| pair[1] - pair[0]))
        });
        let units = coordinate
            .as_ref()
            .and_then(|coordinate| coordinate.text_attribute("units"))
            .filter(|units| !["", "1"].contains(units));
        let units =
            units.map(|units| if units.starts_with("degree") { "degrees" } else { units }.into());
        Ok(Self { position, points: dimensions[position].len(), spacing, units })
    }
}

impl Level {
    fn first_of(dimension: &Dimension) -> Result<Self, CommandError> {
        let name = dimension.name();
        let index = dimension.indices().next().unwrap_or(0);
        let value = dimension.coordinate()?.map(|coordinate| {
            let units = coordinate
                .text_attribute("units")
                .filter(|units| *units != "1")
                .unwrap_or_default();
            format!("{} {units}", coordinate.values()[0] as f32)
        });
        let label = match value {
            Some(value) => format!("{name} {} (index {index})", value.trim_end()),
            None => format!("{name} index {index}"),
        };
        Ok(Self { dimension: name.into(), index, label })
    }
}

/// Finds the axes from a 2-D latitude and longitude: north is the axis along which latitude changes
/// most.
fn curvilinear_axes(
    series: &Series,
    variable: &VariableInfo,
    dimensions: &[Dimension],
) -> Result<Option<[Axis; 2]>, CommandError> {
    let (group, _) = variable.name().rsplit_once('/').unwrap_or_default();
    let names = variable.text_attribute("coordinates").unwrap_or_default().split([' ', ',']);
    let coordinates = names.filter_map(|name| {
        series.variable(&format!("{group}/{name}")).or_else(|_| series.variable(name)).ok()
    });
    let coordinates: Vec<VariableInfo> = coordinates.collect();
    let slopes_along = |direction| {
        let mut found =
            coordinates.iter().filter(|coordinate| coordinate.direction() == Some(direction));
        found.find_map(|coordinate| slopes(series, coordinate, dimensions).transpose()).transpose()
    };
    let Some((latitude, longitude)) = slopes_along(Direction::Y)?.zip(slopes_along(Direction::X)?)
    else {
        return Ok(None);
    };
    let north = usize::from(latitude[1].spacing.abs() > latitude[0].spacing.abs());
    let y = latitude[north];
    let x_position = latitude[1 - north].position;
    let x = longitude.into_iter().find(|slope| slope.position == x_position);
    let axis = |Slope { position, spacing }| Axis {
        position,
        points: dimensions[position].len(),
        spacing: Some(spacing),
        units: None,
    };
    Ok(x.map(|x| [axis(x), axis(y)]))
}

/// The median change of a 2-D coordinate along one dimension of the frame.
#[derive(Clone, Copy)]
struct Slope {
    /// The index of the dimension in the frame's shape.
    position: usize,
    spacing: f64,
}

/// The slopes of `coordinate` along its dimensions, or `None` unless those are two of `dimensions`.
fn slopes(
    series: &Series,
    coordinate: &VariableInfo,
    dimensions: &[Dimension],
) -> Result<Option<[Slope; 2]>, CommandError> {
    let coordinate_dimensions = series.dimensions(&Channel::new(coordinate.name()))?;
    let position_in_frame = |wanted: &Dimension| {
        dimensions.iter().position(|dimension| dimension.name() == wanted.name())
    };
    let positions: Option<Vec<usize>> =
        coordinate_dimensions.iter().map(position_in_frame).collect();
    let Some(&[rows, columns]) = positions.as_deref() else { return Ok(None) };
    let middle = |dimension: &Dimension| {
        let start = dimension.len().saturating_sub(SAMPLED_SIDE) / 2;
        start..dimension.len().min(start + SAMPLED_SIDE)
    };
    let select = |channel: Channel, dimension: &Dimension| {
        channel.select(dimension.name(), middle(dimension))
    };
    let sample = coordinate_dimensions.iter().fold(Channel::new(coordinate.name()), select);
    let builder = Frames::builder(series).variables([sample]).step_list([0]);
    let Some(window) =
        builder.output(Output::F64).device(Device::host()).threads(1).build()?.next()
    else {
        return Ok(None);
    };
    let values: Vec<f64> = window?[0].field(coordinate.name())?.to_vec()?;
    let width = middle(&coordinate_dimensions[1]).len().max(1);
    let between_rows = median(values.iter().zip(values.iter().skip(width)).map(|(a, b)| b - a));
    let between_columns =
        median(values.chunks(width).flat_map(|row| row.windows(2)).map(|pair| pair[1] - pair[0]));
    Ok(Some([
        Slope { position: rows, spacing: between_rows.unwrap_or(0.0) },
        Slope { position: columns, spacing: between_columns.unwrap_or(0.0) },
    ]))
}

/// The median of the finite, non-zero values. Unlike a mean, it is robust to a longitude
/// wrap-around and to missing points.
fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<f64> = values.filter(|value| value.is_finite() && *value != 0.0).collect();
    let middle = values.len().checked_sub(1)? / 2;
    Some(*values.select_nth_unstable_by(middle, f64::total_cmp).1)
}
