//! Estimates how far cells reach from their centres, so that a mesh has no holes and covers no more than it should.

use rstar::RTree;
use rstar::primitives::GeomWithData;

use super::values::{extremes, quantile};

/// A place on the unit sphere, or on a plane with 0 as its third number.
pub type Point = [f64; 3];

const NEIGHBOUR_COUNT: usize = 4;
/// Fewer points are not taken for a mesh.
const MIN_MESH_POINTS: usize = 12;
/// Within this factor, a mesh's neighbouring cells are as far from their own nearest neighbours.
const MAX_SPACING_RATIO: f64 = 1.5;
/// A mesh has at most this share of points at which the spacing is uneven.
const MAX_UNEVEN_SHARE: f64 = 0.25;

pub fn distance(a: Point, b: Point) -> f64 {
    let [x, y, z] = [a[0] - b[0], a[1] - b[1], a[2] - b[2]];
    (x * x + y * y + z * z).sqrt()
}

/// The reach of one cell of a curvilinear grid: a little more than half its diagonal. The last two
/// dimensions of `shape` are the grid, and any before them count its tiles.
pub fn on_grid(cell: usize, shape: &[usize], point_of: impl Fn(usize) -> Point) -> f64 {
    let centre = point_of(cell);
    let mut stride = 1;
    let mut diagonal = 0f64;
    for &len in shape.iter().rev().take(2) {
        let index = cell / stride % len;
        let neighbours =
            [(index > 0).then(|| cell - stride), (index + 1 < len).then(|| cell + stride)];
        let distances =
            neighbours.into_iter().flatten().map(|other| distance(centre, point_of(other)));
        let [near, far] = extremes(distances.filter(|&distance| distance > 0.0));
        // A much farther neighbour is across a cut in the grid.
        let side = far.min(2.0 * near);
        diagonal = diagonal.hypot(side.max(0.0));
        stride *= len;
    }
    0.55 * diagonal
}

/// The reach of each cell of a mesh, from its nearest neighbours. It is `None` if the points are spaced too
/// unevenly to be cells, as stations are. Spacings below `resolution` are not judged.
pub fn on_mesh(points: &[Point], resolution: f64) -> Option<Vec<f64>> {
    if points.len() < MIN_MESH_POINTS {
        return None;
    }
    let numbered = points.iter().enumerate().map(|(index, &point)| GeomWithData::new(point, index));
    let tree = RTree::bulk_load(numbered.collect());
    // Each point is first in its own neighbourhood.
    let neighbourhood = |&point: &Point| -> [usize; NEIGHBOUR_COUNT + 1] {
        let mut nearest = tree.nearest_neighbor_iter(point);
        std::array::from_fn(|_| nearest.next().map_or(0, |neighbour| neighbour.data))
    };
    let neighbourhoods: Vec<_> = points.iter().map(neighbourhood).collect();
    let distance_to =
        |index: usize, rank: usize| distance(points[index], points[neighbourhoods[index][rank]]);

    let mut uneven_count = 0;
    let mut reaches = Vec::with_capacity(points.len());
    for (index, neighbourhood) in neighbourhoods.iter().enumerate() {
        let mut spacings = neighbourhood.map(|neighbour| distance_to(neighbour, 1));
        let [least, greatest] = extremes(spacings);
        uneven_count += usize::from(greatest > MAX_SPACING_RATIO * least.max(resolution));
        // The first bound covers triangles, squares and hexagons. The second holds an outlying cell back.
        let typical_spacing = quantile(&mut spacings, 0.5).unwrap_or(0.0);
        reaches.push((0.75 * distance_to(index, NEIGHBOUR_COUNT)).min(1.5 * typical_spacing));
    }
    (uneven_count as f64 <= MAX_UNEVEN_SHARE * points.len() as f64).then_some(reaches)
}
