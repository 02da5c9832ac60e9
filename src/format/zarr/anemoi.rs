//! The layout of anemoi's datasets: one array `data` of (time, variable, ensemble, cell).
//!
//! Its times are `dates`, its points are `latitudes` and `longitudes`, and the root's attributes name its
//! variables. Older datasets name no dimensions.

use serde_json::Value;

use super::json;
use super::store::Nodes;
use crate::layout::{Attribute, SliceOf, Variable};

const DIMENSIONS: [&str; 4] = ["time", "variable", "ensemble", "cell"];
const VARIABLE_AXIS: usize = 1;
/// Each with its dimension, and the units that it lacks.
const COORDINATES: [(&str, &str, Option<&str>); 3] = [
    ("dates", "time", None),
    ("latitudes", "cell", Some("degrees_north")),
    ("longitudes", "cell", Some("degrees_east")),
];

/// The names along the axis of variables, if the store is an anemoi dataset.
pub(super) fn variable_names(nodes: &Nodes) -> Option<Vec<&str>> {
    let shape_of = |folder| json::as_indices(nodes.get(folder)?.array.as_ref()?.get("shape")?);
    let shape = shape_of("data/").filter(|shape| shape.len() == DIMENSIONS.len())?;
    let attributes = &nodes.get("")?.attributes;
    let names: Vec<&str> = match attributes.get("name_to_index") {
        Some(Value::Object(indices)) => {
            let mut named: Vec<_> =
                indices.iter().map(|(name, at)| (at.as_u64(), &**name)).collect();
            named.sort_unstable();
            let has_each_index = named.iter().zip(0..).all(|((at, _), index)| *at == Some(index));
            has_each_index.then(|| named.into_iter().map(|(_, name)| name).collect())?
        }
        _ => attributes
            .get("variables")?
            .as_array()?
            .iter()
            .map(Value::as_str)
            .collect::<Option<_>>()?,
    };
    (names.len() == shape[VARIABLE_AXIS] && shape_of("dates/")? == shape[..1]).then_some(names)
}

/// The dimensions of the array in `folder`, if the layout fixes them.
pub(super) fn dimension_names(folder: &str, ndim: usize) -> Option<Vec<Option<String>>> {
    let name = folder.strip_suffix('/')?;
    let coordinate = COORDINATES.iter().find(|(known, ..)| name == *known);
    let names = match coordinate {
        Some((_, dimension, _)) => std::slice::from_ref(dimension),
        None if name == "data" => &DIMENSIONS,
        None => return None,
    };
    (names.len() == ndim).then(|| names.iter().map(|&name| Some(name.into())).collect())
}

/// Ties `data` to its coordinates, and adds a variable for each of `names` that no array has.
pub(super) fn complete(variables: &mut Vec<Variable>, names: &[&str]) {
    for variable in variables.iter_mut() {
        let coordinate = COORDINATES.iter().find(|(name, ..)| variable.name == *name);
        if let Some((.., Some(units))) = coordinate {
            variable.set_attribute("units", Attribute::Text((*units).into()));
        }
    }
    let variable_index = variables.iter().position(|variable| variable.name == "data");
    let variable_index = variable_index.expect("the names were found by its shape");
    let coordinates = COORDINATES.map(|(name, ..)| name).join(" ");
    variables[variable_index].set_attribute("coordinates", Attribute::Text(coordinates));

    let mut taken: foldhash::HashSet<String> =
        variables.iter().map(|variable| variable.name.clone()).collect();
    for (index, &name) in names.iter().enumerate() {
        if taken.insert(name.into()) {
            let slice = SliceOf { variable_index, axis: VARIABLE_AXIS, index };
            variables.extend(variables[variable_index].slice(name, slice));
        }
    }
}
