//! The dimensions that number a channel's planes, and how their points are matched.

/// An error lists this many levels at most.
const MAX_LISTED_LEVELS: usize = 40;

/// The points that a channel keeps of one dimension before its grid.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct LevelDimension {
    pub name: String,
    /// The index in the file of each point.
    pub indices: Vec<usize>,
    /// The coordinate of each point, if all have a finite one.
    pub values: Option<Vec<f64>>,
}

impl LevelDimension {
    pub fn len(&self) -> usize {
        self.indices.len()
    }

    /// The position here of each point of `wanted`. The error names the first that is absent.
    pub fn positions_of(&self, wanted: &Self) -> Result<Vec<usize>, String> {
        let position_of = |point: usize| {
            let matches = (0..self.len()).filter(|&own| self.is_same_point(own, wanted, point));
            // A coordinate may repeat a value, or have neighbours that lie within its rounding.
            let preference = |&own: &usize| {
                let values = self.values.as_ref().zip(wanted.values.as_ref());
                let is_rounded = values.is_some_and(|(ours, theirs)| ours[own] != theirs[point]);
                (is_rounded, self.indices[own] != wanted.indices[point])
            };
            matches.min_by_key(preference).ok_or_else(|| {
                format!(
                    "its statistics lack {}; they have {}",
                    wanted.label(point),
                    self.describe()
                )
            })
        };
        (0..wanted.len()).map(position_of).collect()
    }

    /// Whether both have the same name, and the same points in the same order.
    pub fn is_same(&self, other: &Self) -> bool {
        self.name == other.name
            && self.len() == other.len()
            && (0..self.len()).all(|point| self.is_same_point(point, other, point))
    }

    /// Compares coordinates within the rounding of `f32`, or indices unless both have a coordinate.
    fn is_same_point(&self, point: usize, other: &Self, other_point: usize) -> bool {
        match self.values.as_ref().zip(other.values.as_ref()) {
            Some((values, others)) => {
                let (value, other) = (values[point], others[other_point]);
                value == other || value as f32 as f64 == other || value == other as f32 as f64
            }
            None => self.indices[point] == other.indices[other_point],
        }
    }

    /// Such as `lev=500`, or `member[3]` for an index.
    pub(super) fn label(&self, point: usize) -> String {
        match &self.values {
            // A value that came from an `f32` prints as one, without spurious digits.
            Some(values) if values[point] as f32 as f64 == values[point] => {
                format!("{}={}", self.name, values[point] as f32)
            }
            Some(values) => format!("{}={}", self.name, values[point]),
            None => format!("{}[{}]", self.name, self.indices[point]),
        }
    }

    pub(super) fn describe(&self) -> String {
        let listed = (0..self.len().min(MAX_LISTED_LEVELS)).map(|point| self.label(point));
        let rest = (self.len() > MAX_LISTED_LEVELS).then(|| "and more".into());
        listed.chain(rest).collect::<Vec<_>>().join(", ")
    }
}
