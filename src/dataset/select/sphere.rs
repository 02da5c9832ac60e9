//! Distances on the Earth, and the search for the nearest of many positions.

const EARTH_RADIUS_KM: f64 = 6371.0;

/// A point on the unit sphere. The last component points north.
#[derive(Debug, Clone, Copy)]
pub(super) struct Position([f64; 3]);

impl Position {
    /// `None` unless these are degrees of a place, as where a coordinate is missing.
    pub fn new(latitude: f64, longitude: f64) -> Option<Self> {
        // A pole that was converted from radians in `f32` lies slightly beyond 90 degrees.
        let is_place = latitude.abs() <= 90.001 && longitude.abs() <= 720.0;
        let (sin_latitude, cos_latitude) = latitude.to_radians().sin_cos();
        let (sin_longitude, cos_longitude) = longitude.to_radians().sin_cos();
        let vector = [cos_latitude * cos_longitude, cos_latitude * sin_longitude, sin_latitude];
        is_place.then_some(Self(vector))
    }

    /// Along a great circle.
    pub fn distance_km(self, other: Self) -> f64 {
        2.0 * EARTH_RADIUS_KM * (self.chord(other) / 2.0).min(1.0).asin()
    }

    fn chord(self, other: Self) -> f64 {
        self.0.iter().zip(other.0).map(|(a, b)| (a - b) * (a - b)).sum::<f64>().sqrt()
    }

    fn height(self) -> f64 {
        self.0[2]
    }
}

/// Numbered positions, sorted from south to north, so that a search visits only a band of latitudes.
pub(super) struct PositionIndex(Vec<(usize, Position)>);

impl PositionIndex {
    pub fn new(positions: impl Iterator<Item = (usize, Position)>) -> Self {
        let mut sorted: Vec<_> = positions.collect();
        sorted.sort_by(|(_, a), (_, b)| a.height().total_cmp(&b.height()));
        Self(sorted)
    }

    /// The numbers of up to `count` positions, the nearest to `target` first. The lower number wins a tie.
    pub fn nearest(&self, target: Position, count: usize) -> Vec<usize> {
        let split = self.0.partition_point(|(_, position)| position.height() < target.height());
        let mut southern = self.0[..split].iter().rev();
        let mut northern = self.0[split..].iter();
        // Each as its chord and its number, in ascending order.
        let mut best: Vec<(f64, usize)> = Vec::new();
        loop {
            let longest_chord = best.get(count - 1).map_or(f64::INFINITY, |&(chord, _)| chord);
            let is_in_band = |(_, position): &&(usize, Position)| {
                (position.height() - target.height()).abs() <= longest_chord
            };
            let next = [southern.next().filter(is_in_band), northern.next().filter(is_in_band)];
            if next.iter().all(Option::is_none) {
                return best.into_iter().map(|(_, number)| number).collect();
            }
            for &(number, position) in next.into_iter().flatten() {
                let candidate = (position.chord(target), number);
                best.insert(best.partition_point(|known| *known < candidate), candidate);
                best.truncate(count);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn position() -> impl Strategy<Value = Position> {
        (-90.0..=90.0, -180.0..360.0).prop_map(|(lat, lon)| Position::new(lat, lon).unwrap())
    }

    proptest! {
        #[test]
        fn the_search_finds_what_comparing_all_finds(
            positions in prop::collection::vec(position(), 0..40),
            target in position(),
            count in 1..5usize,
        ) {
            let mut expected: Vec<usize> = (0..positions.len()).collect();
            expected.sort_by(|&a, &b| positions[a].chord(target).total_cmp(&positions[b].chord(target)));
            expected.truncate(count);
            let index = PositionIndex::new(positions.into_iter().enumerate());
            prop_assert_eq!(index.nearest(target, count), expected);
        }
    }
}
