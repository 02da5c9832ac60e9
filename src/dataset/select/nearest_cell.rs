//! Finds the cell of a grid that is nearest to each station, and refuses a station outside the grid.

use super::by_coordinate::nearest_index;
use super::dimension::Dimension;
use super::geography::{Geographic, GridValues};
use super::sphere::{Position, PositionIndex};
use super::station::{Station, StationCell};
use crate::dataset::catalog::FileVariable;
use crate::{Error, Result};

/// Positions in `f32` degrees are off by a few metres.
pub(super) const ROUNDING_KM: f64 = 0.01;
/// A mesh does not say which cells are neighbours, so the nearest ones are taken for them.
const MESH_NEIGHBOURS: usize = 8;

/// The latitude and longitude of the cells of a frame, in degrees.
pub(super) struct HorizontalGrid {
    /// The positions in a frame of the dimensions along which the two vary, in ascending order.
    pub frame_axes: Vec<usize>,
    /// The lengths of those dimensions.
    shape: Vec<usize>,
    latitudes: GridValues,
    longitudes: GridValues,
}

/// The index of a cell along each dimension of a [`HorizontalGrid`].
pub(super) type CellIndices = Vec<usize>;

struct Nearest {
    indices: CellIndices,
    /// Whether the station is within one cell's size of the cell.
    is_inside: bool,
}

impl HorizontalGrid {
    /// The grid at one index of the file's step dimension.
    pub fn read(file: &FileVariable, step_index: usize) -> Result<Self> {
        let dimensions = Dimension::of_whole_frame(file);
        let mut latitudes = Geographic::Latitude.degrees(file, &dimensions, step_index)?;
        let mut longitudes = Geographic::Longitude.degrees(file, &dimensions, step_index)?;
        let varies = |&axis: &usize| latitudes.strides[axis] + longitudes.strides[axis] > 0;
        let frame_axes: Vec<usize> = (0..dimensions.len()).filter(varies).collect();
        if frame_axes.is_empty() {
            let name = file.variable_name();
            return Err(file.mismatch(format!("{name} has no grid: a frame has one position")));
        }
        for coordinate in [&mut latitudes, &mut longitudes] {
            coordinate.strides = frame_axes.iter().map(|&axis| coordinate.strides[axis]).collect();
        }
        let shape = frame_axes.iter().map(|&axis| dimensions[axis].len()).collect();
        Ok(Self { frame_axes, shape, latitudes, longitudes })
    }

    /// The cell of each station, with its indices.
    pub fn find_cells(
        &self,
        file: &FileVariable,
        stations: &[Station],
    ) -> Result<Vec<(StationCell, CellIndices)>> {
        let refuse = |problem: String| {
            Error::InvalidArgument(format!("{}: {problem}", file.path().display()))
        };
        let variable = file.variable_name();
        let search = match self.latitude_axis_if_regular() {
            Some(latitude_axis) => Search::AlongAxes { latitude_axis },
            None => Search::OnSphere(self.index(file)?),
        };
        let find = |station: &Station| {
            let name = station.name();
            let place =
                format!("latitude {}, longitude {}", station.latitude(), station.longitude());
            let position =
                Position::new(station.latitude(), station.longitude()).ok_or_else(|| {
                    refuse(format!("station {name} is at {place}, which is no place"))
                })?;
            let nearest = match &search {
                &Search::AlongAxes { latitude_axis } => self.along_axes(latitude_axis, station),
                Search::OnSphere(index) => self.on_sphere(index, position),
            };
            let (Nearest { indices, is_inside }, centre) = nearest
                .and_then(|nearest| self.position(&nearest.indices).map(|at| (nearest, at)))
                .ok_or_else(|| {
                    file.mismatch(format!("{variable} has no valid latitudes and longitudes"))
                })?;
            let cell = StationCell {
                station: station.clone(),
                latitude: self.latitudes.at(&indices),
                longitude: self.longitudes.at(&indices),
                distance_km: centre.distance_km(position),
            };
            if !is_inside && cell.distance_km > ROUNDING_KM {
                return Err(refuse(format!(
                    "station {name} ({place}) is outside the grid of {variable}: the nearest cell is \
                     {:.1} km away, at latitude {}, longitude {}",
                    cell.distance_km, cell.latitude as f32, cell.longitude as f32
                )));
            }
            Ok((cell, indices))
        };
        stations.iter().map(find).collect()
    }

    /// The centre of a cell, unless its coordinates are missing.
    pub fn position(&self, indices: &[usize]) -> Option<Position> {
        Position::new(self.latitudes.at(indices), self.longitudes.at(indices))
    }

    /// The axis of the latitudes, if those run along one axis and the longitudes along the other.
    fn latitude_axis_if_regular(&self) -> Option<usize> {
        match (&self.latitudes.strides[..], &self.longitudes.strides[..]) {
            ([_, 0], [0, _]) => Some(0),
            ([0, _], [_, 0]) => Some(1),
            _ => None,
        }
    }

    fn along_axes(&self, latitude_axis: usize, station: &Station) -> Option<Nearest> {
        let row = nearest_index(&self.latitudes.values, false, station.latitude())?;
        let column = nearest_index(&self.longitudes.values, true, station.longitude())?;
        let mut indices = vec![column.index; 2];
        indices[latitude_axis] = row.index;
        Some(Nearest { indices, is_inside: row.is_inside && column.is_inside })
    }

    /// The cells that have a position, numbered in C order.
    fn index(&self, file: &FileVariable) -> Result<PositionIndex> {
        let cell_count = self.shape.iter().copied().fold(1, usize::saturating_mul);
        if cell_count > self.latitudes.values.len().max(self.longitudes.values.len()) {
            let name = file.variable_name();
            let fault = format!("the latitude and longitude of {name} have different dimensions");
            return Err(file.mismatch(fault));
        }
        let positioned = |number| Some((number, self.position(&self.indices_of(number))?));
        Ok(PositionIndex::new((0..cell_count).filter_map(positioned)))
    }

    fn on_sphere(&self, index: &PositionIndex, station: Position) -> Option<Nearest> {
        let indices = self.indices_of(*index.nearest(station, 1).first()?);
        let centre = self.position(&indices)?;
        let neighbours = match self.shape.len() {
            1 => index.nearest(centre, 1 + MESH_NEIGHBOURS).into_iter().map(|n| vec![n]).collect(),
            _ => self.neighbours(&indices),
        };
        let cell_size_km = (neighbours.iter())
            .filter_map(|neighbour| Some(self.position(neighbour)?.distance_km(centre)))
            .fold(0.0, f64::max);
        Some(Nearest { indices, is_inside: station.distance_km(centre) <= cell_size_km })
    }

    /// The cells beside a cell along the last two dimensions. An earlier one counts tiles.
    fn neighbours(&self, indices: &[usize]) -> Vec<CellIndices> {
        let mut neighbours = Vec::new();
        for axis in self.shape.len() - 2..self.shape.len() {
            for index in [indices[axis].wrapping_sub(1), indices[axis] + 1] {
                if index < self.shape[axis] {
                    let mut neighbour = indices.to_vec();
                    neighbour[axis] = index;
                    neighbours.push(neighbour);
                }
            }
        }
        neighbours
    }

    fn indices_of(&self, mut number: usize) -> CellIndices {
        let mut indices = vec![0; self.shape.len()];
        for (index, len) in indices.iter_mut().zip(&self.shape).rev() {
            *index = number % len;
            number /= len;
        }
        indices
    }
}

enum Search {
    /// The nearest latitude and the nearest longitude, which give the cell that holds the station.
    AlongAxes {
        latitude_axis: usize,
    },
    OnSphere(PositionIndex),
}
