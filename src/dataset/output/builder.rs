//! Gathers the dimensions and variables of one flat file. Those that are alike are shared, and others that
//! have the same name are numbered.

use super::names::first_fitting;
use crate::Result;
use crate::dataset::select::Dimension;
use crate::dataset::statistics::LevelDimension;
use crate::format::{PlannedFile, PlannedVariable};
use crate::layout::{self, Attribute};

#[derive(Default)]
pub(super) struct FileBuilder {
    pub file: PlannedFile,
    /// The name of each channel's variable.
    pub channel_names: Vec<String>,
    /// The points of each of the file's dimensions that comes from a frame, by its name there.
    frame_dimensions: Vec<(String, LevelDimension)>,
}

impl FileBuilder {
    /// Keeps a name free for the next channel's variable.
    pub fn reserve_channel_name(&mut self, name: &str) {
        self.channel_names.push(first_fitting(name, |name| self.is_free(name)));
    }

    /// Returns the dimension's name in the file.
    pub fn add_step_dimension(&mut self, name: &str, len: usize) -> String {
        let name = first_fitting(name, |name| self.is_free(name));
        self.file
            .dimensions
            .insert(0, layout::Dimension { name: name.clone(), len, unlimited: true });
        name
    }

    /// Returns the variable's name in the file. A variable that is there already is not added again.
    pub fn add_variable(&mut self, mut variable: PlannedVariable) -> String {
        let is_coordinate = |name: &str| variable.dimensions == [name];
        let name = first_fitting(&variable.name, |name| match self.variable(name) {
            Some(known) => {
                // A scalar, such as a grid mapping, may say all that it says in its attributes.
                let has_same_meaning = !variable.dimensions.is_empty()
                    || known.attributes.starts_with(&variable.attributes);
                known.dimensions == variable.dimensions
                    && known.values == variable.values
                    && has_same_meaning
            }
            None => is_coordinate(name) || self.is_free(name),
        });
        if self.variable(&name).is_none() {
            variable.name.clone_from(&name);
            self.file.variables.push(variable);
        }
        name
    }

    /// Sets an attribute of a variable of the file.
    pub fn set_attribute(&mut self, variable: &str, attribute: (String, Attribute)) {
        for known in self.file.variables.iter_mut().filter(|known| known.name == variable) {
            known.attributes.retain(|(name, _)| *name != attribute.0);
            known.attributes.push(attribute.clone());
        }
    }

    /// A dimension without points of its own, such as the vertices of bounds. Returns its name in the file.
    pub fn add_plain_dimension(&mut self, name: &str, len: usize) -> String {
        let is_same = |name: &str| {
            let is_of_frame = self.frame_dimensions.iter().any(|(known, _)| known == name);
            !is_of_frame
                && self.dimension(name).is_some_and(|known| known.len == len && !known.unlimited)
        };
        let name = first_fitting(name, |name| is_same(name) || self.is_free(name));
        self.add_dimension_once(&name, len);
        name
    }

    pub fn add_frame_dimension(&mut self, dimension: &Dimension) -> Result<String> {
        let points = dimension.as_levels()?;
        // Files that run opposite ways have the same coordinates at other indices.
        let has_same_points = |known: &LevelDimension| {
            known.values == points.values
                && (points.values.is_some() || known.indices == points.indices)
        };
        let is_same = |name: &str| {
            let mut known = self.frame_dimensions.iter();
            known.any(|(known, points)| known == name && has_same_points(points))
        };
        let name = first_fitting(dimension.name(), |name| is_same(name) || self.is_free(name));
        self.add_dimension_once(&name, dimension.len());
        self.frame_dimensions.push((name.clone(), points));
        Ok(name)
    }

    fn add_dimension_once(&mut self, name: &str, len: usize) {
        if self.dimension(name).is_none() {
            self.file.dimensions.push(layout::Dimension {
                name: name.into(),
                len,
                unlimited: false,
            });
        }
    }

    fn dimension(&self, name: &str) -> Option<&layout::Dimension> {
        self.file.dimensions.iter().find(|known| known.name == name)
    }

    fn variable(&self, name: &str) -> Option<&PlannedVariable> {
        self.file.variables.iter().find(|known| known.name == name)
    }

    /// Dimensions and variables share their names, since only a coordinate may be named like a dimension.
    fn is_free(&self, name: &str) -> bool {
        self.dimension(name).is_none()
            && self.variable(name).is_none()
            && self.channel_names.iter().all(|known| known != name)
    }
}
