//! `ncfeed_attributes`.

use std::ffi::{CString, c_char};
use std::ptr;

use crate::args::{OutPtr, StrPtr, StructPtr, c_string, free, require_handle, versioned_struct};
use crate::series::Series;
use crate::status::{EarlyReturn, Status, guard};

/// Owns the memory that each `ncfeed_attribute` points into.
pub struct Attributes(Vec<CAttribute>);

struct CAttribute {
    name: CString,
    text: Option<CString>,
    numbers: Vec<f64>,
}

impl From<ncfeed::Attributes> for Attributes {
    fn from(attributes: ncfeed::Attributes) -> Self {
        let convert = |name| CAttribute {
            name: c_string(name),
            text: attributes.text(name).map(c_string),
            numbers: attributes.numbers(name).unwrap_or_default(),
        };
        Self(attributes.names().map(convert).collect())
    }
}

versioned_struct! {
    pub struct Attribute {
        name: *const c_char,
        text: *const c_char,
        numbers: *const f64,
        count: usize,
    }
}

impl CAttribute {
    fn describe(&self) -> Attribute {
        Attribute {
            struct_size: 0,
            name: self.name.as_ptr(),
            text: self.text.as_ref().map_or(ptr::null(), |text| text.as_ptr()),
            numbers: if self.numbers.is_empty() { ptr::null() } else { self.numbers.as_ptr() },
            count: self.numbers.len(),
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_series_attributes(
    series: Option<&Series>,
    variable: StrPtr,
    attributes: OutPtr<Option<Box<Attributes>>>,
) -> Status {
    let new = || {
        Ok(require_handle(series)?
            .inner
            .variable(variable.get("the variable")?)?
            .attributes()
            .into())
    };
    guard(|| attributes.set_new_handle(new))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_series_global_attributes(
    series: Option<&Series>,
    file: usize,
    attributes: OutPtr<Option<Box<Attributes>>>,
) -> Status {
    let new = || Ok(require_handle(series)?.inner.global_attributes(file)?.into());
    guard(|| attributes.set_new_handle(new))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_attributes_free(attributes: Option<Box<Attributes>>) {
    free(attributes);
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_attributes_get(
    attributes: Option<&Attributes>,
    index: usize,
    attribute: StructPtr<Attribute>,
) -> Status {
    let get = || Ok(require_handle(attributes)?.0.get(index).ok_or(EarlyReturn::End)?.describe());
    guard(|| attribute.write(get))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_attributes_find(
    attributes: Option<&Attributes>,
    name: StrPtr,
    attribute: StructPtr<Attribute>,
) -> Status {
    let find = || {
        let name = name.get("the name")?.as_bytes();
        let found = require_handle(attributes)?.0.iter().find(|own| own.name.as_bytes() == name);
        Ok(found.ok_or(EarlyReturn::End)?.describe())
    };
    guard(|| attribute.write(find))
}
