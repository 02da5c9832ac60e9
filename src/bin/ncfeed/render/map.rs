//! Finds the map in a frame: its two axes, which way is north, and the level to draw.

use ncfeed::ops::Side;
use ncfeed::{Channel, Device, Dimension, Direction, Frames, Output, Series, VariableInfo};

use crate::failure::Failure;

/// A small grid is enlarged until its longer side has about the first; a large one is thinned to
/// the second.
const LONGER_SIDE: [f64; 2] = [640.0, 2048.0];
/// Cells are drawn in their true proportion in degrees, up to this.
const MAX_STRETCH: f64 = 4.0;
/// So many points each way, in the middle of a 2-D coordinate, tell which way it runs.
const SAMPLED_SIDE: usize = 2048;

pub struct Map {
    /// Across, and down.
    axes: [Axis; 2],
    pub levels: Vec<Level>,
}

struct Axis {
    /// In the frame's shape.
    position: usize,
    points: usize,
    /// The usual change of its coordinate from point to point, eastwards or northwards.
    step: Option<f64>,
    /// Those of `step`, if it has any.
    units: Option<String>,
}

/// The one index that is drawn of a further dimension.
pub struct Level {
    pub dimension: String,
    pub index: usize,
    pub label: String,
}

impl Map {
    /// The inner error says why the frame is no map.
    pub fn find(
        series: &Series,
        variable: &VariableInfo,
        channel: &Channel,
    ) -> Result<Result<Self, String>, Failure> {
        let dimensions = series.dimensions(channel)?;
        let along =
            |direction| dimensions.iter().rposition(|own| own.direction() == Some(direction));
        let mut axes = match along(Direction::X).zip(along(Direction::Y)) {
            Some((x, y)) => Some([Axis::new(&dimensions, x)?, Axis::new(&dimensions, y)?]),
            None => None,
        };
        // Coordinates that merely count the points say nothing of north.
        if axes.as_ref().is_none_or(|axes| axes.iter().any(|axis| axis.units.is_none())) {
            axes = curvilinear(series, variable, &dimensions)?.or(axes);
        }
        let Some(axes) = axes.filter(|_| dimensions.iter().all(|own| own.len() > 0)) else {
            let shape: Vec<_> =
                dimensions.iter().map(|own| format!("{} {}", own.name(), own.len())).collect();
            return Ok(Err(format!(
                "its frame ({}) is no 2-D grid with points along longitude and latitude, or x and y",
                shape.join(", ")
            )));
        };
        let others = dimensions
            .iter()
            .enumerate()
            .filter(|(at, _)| axes.iter().all(|axis| axis.position != *at));
        let levels =
            others.map(|(_, dimension)| Level::first_of(dimension)).collect::<Result<_, _>>()?;
        Ok(Ok(Self { axes, levels }))
    }

    /// Pixels across and down.
    pub fn size(&self) -> [usize; 2] {
        let [x, y] = &self.axes;
        let steps = x.step.zip(y.step).filter(|_| x.units.is_some() && x.units == y.units);
        let stretch =
            steps.map_or(1.0, |(x, y)| (x / y).abs().clamp(1.0 / MAX_STRETCH, MAX_STRETCH));
        let sides = [x.points as f64 * stretch.max(1.0), y.points as f64 / stretch.min(1.0)];
        let longer = sides[0].max(sides[1]);
        let scale = (LONGER_SIDE[0] / longer).round().max(1.0).min(LONGER_SIDE[1] / longer);
        sides.map(|side| (side * scale).round().max(1.0) as usize)
    }

    /// East to the right and north up. Without coordinates, the south-west comes first in the file.
    pub fn sides(&self) -> [Side; 2] {
        let falls = |axis: &Axis| axis.step.is_some_and(|step| step < 0.0);
        let ([x, y], [across, down]) = (&self.axes, self.size());
        [
            Side::new(x.position, across).flipped(falls(x)),
            Side::new(y.position, down).flipped(!falls(y)),
        ]
    }
}

impl Axis {
    fn new(dimensions: &[Dimension], position: usize) -> Result<Self, Failure> {
        let coordinate = dimensions[position].coordinate()?;
        let step = coordinate
            .as_ref()
            .and_then(|own| median(own.values().windows(2).map(|pair| pair[1] - pair[0])));
        let units = coordinate
            .as_ref()
            .and_then(|own| own.text_attribute("units"))
            .filter(|units| !["", "1"].contains(units));
        let units =
            units.map(|units| if units.starts_with("degree") { "degrees" } else { units }.into());
        Ok(Self { position, points: dimensions[position].len(), step, units })
    }
}

impl Level {
    fn first_of(dimension: &Dimension) -> Result<Self, Failure> {
        let (name, index) = (dimension.name(), dimension.indices().next().unwrap_or(0));
        let value = dimension.coordinate()?.map(|own| {
            let units =
                own.text_attribute("units").filter(|units| *units != "1").unwrap_or_default();
            format!("{} {units}", own.values()[0] as f32)
        });
        let label = match value {
            Some(value) => format!("{name} {} (index {index})", value.trim_end()),
            None => format!("{name} index {index}"),
        };
        Ok(Self { dimension: name.into(), index, label })
    }
}

/// The axes by a 2-D latitude and longitude: north is the way in which the latitude grows most.
fn curvilinear(
    series: &Series,
    variable: &VariableInfo,
    dimensions: &[Dimension],
) -> Result<Option<[Axis; 2]>, Failure> {
    let (group, _) = variable.name().rsplit_once('/').unwrap_or_default();
    let names = variable.text_attribute("coordinates").unwrap_or_default().split([' ', ',']);
    let named = names.filter_map(|name| {
        series.variable(&format!("{group}/{name}")).or_else(|_| series.variable(name)).ok()
    });
    let named: Vec<VariableInfo> = named.collect();
    let slopes = |direction| {
        let mut found = named.iter().filter(|own| own.direction() == Some(direction));
        found.find_map(|own| slopes(series, own, dimensions).transpose()).transpose()
    };
    let Some((latitude, longitude)) = slopes(Direction::Y)?.zip(slopes(Direction::X)?) else {
        return Ok(None);
    };
    let north = usize::from(latitude[1].1.abs() > latitude[0].1.abs());
    let (y, x) = (latitude[north], latitude[1 - north].0);
    let axis = |(position, step): (usize, f64)| Axis {
        position,
        points: dimensions[position].len(),
        step: Some(step),
        units: None,
    };
    Ok(longitude.into_iter().find(|own| own.0 == x).map(|x| [axis(x), axis(y)]))
}

/// For a coordinate on two of `dimensions`: the position of each, and the usual change along it.
fn slopes(
    series: &Series,
    coordinate: &VariableInfo,
    dimensions: &[Dimension],
) -> Result<Option<[(usize, f64); 2]>, Failure> {
    let own = series.dimensions(&Channel::new(coordinate.name()))?;
    let positions: Option<Vec<usize>> =
        own.iter().map(|own| dimensions.iter().position(|d| d.name() == own.name())).collect();
    let Some(&[rows, columns]) = positions.as_deref() else { return Ok(None) };
    let middle = |own: &Dimension| {
        let start = own.len().saturating_sub(SAMPLED_SIDE) / 2;
        start..own.len().min(start + SAMPLED_SIDE)
    };
    let select = |channel: Channel, own: &Dimension| channel.select(own.name(), middle(own));
    let sample = own.iter().fold(Channel::new(coordinate.name()), select);
    let builder = Frames::builder(series).variables([sample]).step_list([0]);
    let Some(window) =
        builder.output(Output::F64).device(Device::host()).threads(1).build()?.next()
    else {
        return Ok(None);
    };
    let values: Vec<f64> = window?[0].field(coordinate.name())?.to_vec()?;
    let width = middle(&own[1]).len().max(1);
    let down = median(values.iter().zip(values.iter().skip(width)).map(|(a, b)| b - a));
    let across =
        median(values.chunks(width).flat_map(|row| row.windows(2)).map(|pair| pair[1] - pair[0]));
    Ok(Some([(rows, down.unwrap_or(0.0)), (columns, across.unwrap_or(0.0))]))
}

/// Of those that are numbers. It is not misled by a seam or by missing points.
fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<f64> = values.filter(|value| value.is_finite() && *value != 0.0).collect();
    let middle = values.len().checked_sub(1)? / 2;
    Some(*values.select_nth_unstable_by(middle, f64::total_cmp).1)
}
