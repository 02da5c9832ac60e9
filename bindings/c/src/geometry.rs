//! `ncfeed_geometry` and `ncfeed_geometry_variable`.

use std::ffi::{CString, c_char};

use ncfeed::{Channel, Geometry, GeometryVariable};

use crate::args::{
    OutBuffer, OutPtr, StrPtr, StructPtr, c_string, free, require_handle, versioned_struct,
};
use crate::attributes::Attributes;
use crate::lease::Lease;
use crate::series::Series;
use crate::status::{EarlyReturn, Result, Status, guard, invalid_argument};

/// Owns the memory that `ncfeed_geometry_variable_info` points into.
pub struct Variable {
    inner: GeometryVariable,
    name: CString,
    role: CString,
    _dimension_names: Vec<CString>,
    /// The addresses of the dimension names.
    dimensions: Vec<usize>,
    shape: Vec<usize>,
}

type OutVariable = OutPtr<Option<Box<Variable>>>;

/// Stores the variable that `find` gives with its role, or returns `NCFEED_END` if there is none.
fn store_with_role(
    out: OutVariable,
    find: impl FnOnce() -> Result<Option<(String, GeometryVariable)>>,
) -> Status {
    let new = || {
        let (role, inner) = find()?.ok_or(EarlyReturn::End)?;
        let names: Vec<CString> = inner.dimensions().into_iter().map(c_string).collect();
        Ok(Variable {
            name: c_string(inner.name()),
            role: c_string(role),
            dimensions: names.iter().map(|name| name.as_ptr() as usize).collect(),
            _dimension_names: names,
            shape: inner.shape(),
            inner,
        })
    };
    guard(|| out.set_new_handle(new))
}

fn store(out: OutVariable, find: impl FnOnce() -> Result<Option<GeometryVariable>>) -> Status {
    store_with_role(out, || Ok(find()?.map(|variable| (String::new(), variable))))
}

versioned_struct! {
    pub struct Info {
        name: *const c_char,
        role: *const c_char,
        rank: usize,
        dimensions: *const *const c_char,
        shape: *const usize,
    }
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_series_geometry(
    series: Option<&Series>,
    channel: Option<&Channel>,
    step: usize,
    geometry: OutPtr<Option<Box<Geometry>>>,
) -> Status {
    let new = || Ok(require_handle(series)?.inner.geometry(require_handle(channel)?, step)?);
    guard(|| geometry.set_new_handle(new))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_lease_geometry(
    lease: Option<&Lease>,
    channel: StrPtr,
    geometry: OutPtr<Option<Box<Geometry>>>,
) -> Status {
    let new = || {
        require_handle(lease)?.with_field(&channel, |field| {
            field
                .geometry()
                .ok_or_else(|| invalid_argument(format!("{} has no steps", field.name())))
        })
    };
    guard(|| geometry.set_new_handle(new))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_geometry_free(geometry: Option<Box<Geometry>>) {
    free(geometry);
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_geometry_latitude(geometry: Option<&Geometry>, out: OutVariable) -> Status {
    store(out, || Ok(require_handle(geometry)?.latitude()))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_geometry_longitude(geometry: Option<&Geometry>, out: OutVariable) -> Status {
    store(out, || Ok(require_handle(geometry)?.longitude()))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_geometry_coordinate(
    geometry: Option<&Geometry>,
    index: usize,
    out: OutVariable,
) -> Status {
    store(out, || Ok(require_handle(geometry)?.coordinates().into_iter().nth(index)))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_geometry_grid_mapping(
    geometry: Option<&Geometry>,
    index: usize,
    out: OutVariable,
) -> Status {
    store_with_role(out, || {
        let found = require_handle(geometry)?.grid_mappings()?.into_iter().nth(index);
        Ok(found.map(|(mapping, coordinates)| (coordinates.join(" "), mapping)))
    })
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_geometry_find(
    geometry: Option<&Geometry>,
    name: StrPtr,
    out: OutVariable,
) -> Status {
    store(out, || Ok(Some(require_handle(geometry)?.variable(name.get("the name")?)?)))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_geometry_variable_free(variable: Option<Box<Variable>>) {
    free(variable);
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_geometry_variable_bounds(
    variable: Option<&Variable>,
    out: OutVariable,
) -> Status {
    store(out, || Ok(require_handle(variable)?.inner.bounds()))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_geometry_variable_formula_term(
    variable: Option<&Variable>,
    index: usize,
    out: OutVariable,
) -> Status {
    store_with_role(out, || {
        Ok(require_handle(variable)?.inner.formula_terms()?.into_iter().nth(index))
    })
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_geometry_variable_describe(
    variable: Option<&Variable>,
    info: StructPtr<Info>,
) -> Status {
    let describe = |variable: &Variable| Info {
        struct_size: 0,
        name: variable.name.as_ptr(),
        role: variable.role.as_ptr(),
        rank: variable.shape.len(),
        dimensions: variable.dimensions.as_ptr().cast(),
        shape: variable.shape.as_ptr(),
    };
    guard(|| info.write(|| require_handle(variable).map(describe)))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_geometry_variable_attributes(
    variable: Option<&Variable>,
    attributes: OutPtr<Option<Box<Attributes>>>,
) -> Status {
    guard(|| attributes.set_new_handle(|| Ok(require_handle(variable)?.inner.attributes().into())))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_geometry_variable_values(
    variable: Option<&Variable>,
    out: OutPtr<f64>,
    capacity: usize,
    needed: OutPtr<usize>,
) -> Status {
    guard(|| {
        let variable = require_handle(variable)?;
        let len = variable.shape.iter().copied().fold(1, usize::saturating_mul);
        OutBuffer { out, capacity, needed }.fill_with(len, |out| {
            out.copy_from_slice(&variable.inner.values()?);
            Ok(())
        })
    })
}
