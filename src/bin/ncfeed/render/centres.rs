//! Finds and reads the two variables that give each cell of a mesh or a curvilinear grid its centre.

use ncfeed::{Dimension, Direction, Geometry, GeometryVariable, Result, Series, VariableInfo};

use super::axis::{Measure, Quantity};

/// MPAS gives these no attributes, and stores them in radians: a dimension, its longitude and its latitude.
const MPAS_CENTRES: [[&str; 3]; 3] = [
    ["nCells", "lonCell", "latCell"],
    ["nEdges", "lonEdge", "latEdge"],
    ["nVertices", "lonVertex", "latVertex"],
];

/// Longitude and latitude, or a projection's x and y.
pub struct CentreVariables {
    pub measures: [Measure; 2],
    /// The dimensions that both variables have, in the frame's order.
    pub dimensions: Vec<String>,
}

/// The centres of one frame's cells.
pub struct Centres {
    pub x: Vec<f64>,
    pub y: Vec<f64>,
    pub shape: Vec<usize>,
}

impl CentreVariables {
    /// Looks among the coordinates that CF or UGRID link to the variable, and then in the rest of its file.
    pub fn find(
        series: &Series,
        variable: &VariableInfo,
        frame: &[Dimension],
        geometry: &Geometry,
    ) -> Option<Self> {
        let mut candidates = geometry.coordinates();
        candidates.extend(ugrid_coordinates(variable, geometry).unwrap_or_default());
        candidates.extend(geometry.longitude().into_iter().chain(geometry.latitude()));
        let measure =
            |variable: &GeometryVariable| Measure::of(variable.name(), &variable.attributes());
        let projected_direction = |candidate: &GeometryVariable| {
            let direction = series.variable(candidate.name()).ok()?.direction();
            direction.filter(|_| !measure(candidate).quantity.is_geographic())
        };
        let pairs = || candidates.iter().flat_map(|x| candidates.iter().map(move |y| [x, y]));
        let geographic = pairs().filter(|pair| {
            pair.map(|variable| measure(variable).quantity)
                == [Quantity::Longitude, Quantity::Latitude]
        });
        let projected = pairs().filter(|pair| {
            pair.map(projected_direction) == [Some(Direction::X), Some(Direction::Y)]
        });

        let frame_dimensions: Vec<&str> = frame.iter().map(Dimension::name).collect();
        let new = |[x, y]: [&GeometryVariable; 2], measures| {
            let dimensions = x.dimensions();
            let is_on_frame = !dimensions.is_empty()
                && dimensions == y.dimensions()
                && dimensions.iter().all(|name| frame_dimensions.contains(name));
            is_on_frame.then(|| Self {
                measures,
                dimensions: dimensions.into_iter().map(Into::into).collect(),
            })
        };
        let of_mpas = || {
            let [_, x, y] =
                MPAS_CENTRES.iter().find(|[name, ..]| frame_dimensions.contains(name))?;
            let [x, y] = [geometry.variable(x).ok()?, geometry.variable(y).ok()?];
            let measures = [
                Measure::geographic(Quantity::Longitude, x.name(), true),
                Measure::geographic(Quantity::Latitude, y.name(), true),
            ];
            new([&x, &y], measures)
        };
        geographic.chain(projected).find_map(|pair| new(pair, pair.map(measure))).or_else(of_mpas)
    }

    /// The values are in the units of the measures.
    pub fn read(&self, geometry: &Geometry) -> Result<Centres> {
        let variable = |measure: &Measure| geometry.variable(&format!("/{}", measure.name));
        let values = |measure: &Measure| -> Result<Vec<f64>> {
            Ok(variable(measure)?
                .values()?
                .into_iter()
                .map(|value| value * measure.factor)
                .collect())
        };
        let [x, y] = &self.measures;
        Ok(Centres { x: values(x)?, y: values(y)?, shape: variable(x)?.shape() })
    }
}

impl PartialEq for Centres {
    /// A missing centre equals itself.
    fn eq(&self, other: &Self) -> bool {
        let are_same = |a: &[f64], b: &[f64]| {
            a.iter().map(|value| value.to_bits()).eq(b.iter().map(|value| value.to_bits()))
        };
        are_same(&self.x, &other.x) && are_same(&self.y, &other.y)
    }
}

/// The coordinates that the variable's `mesh` has for the variable's `location`.
fn ugrid_coordinates(
    variable: &VariableInfo,
    geometry: &Geometry,
) -> Option<Vec<GeometryVariable>> {
    let mesh = geometry.variable(variable.text_attribute("mesh")?).ok()?.attributes();
    let names = mesh.text(&format!("{}_coordinates", variable.text_attribute("location")?))?;
    Some(names.split_whitespace().filter_map(|name| geometry.variable(name).ok()).collect())
}
