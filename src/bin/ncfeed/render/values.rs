//! A frame's values in host memory.

use std::borrow::Cow;

use ncfeed::{DType, Element, Field, Result};

/// In C order, with NaN for missing.
pub enum Values<'a> {
    F32(Cow<'a, [f32]>),
    F64(Cow<'a, [f64]>),
}

impl<'a> Values<'a> {
    /// Borrows a field on the host, and copies one from a GPU.
    pub fn of(field: &Field<'a>) -> Result<Self> {
        Ok(match field.dtype() {
            DType::F64 => Self::F64(on_host(field)?),
            _ => Self::F32(on_host(field)?),
        })
    }

    pub fn get(&self, offset: usize) -> f64 {
        match self {
            Self::F32(values) => values[offset].into(),
            Self::F64(values) => values[offset],
        }
    }

    pub fn for_each(&self, mut visit: impl FnMut(f64)) {
        match self {
            Self::F32(values) => values.iter().for_each(|&value| visit(value.into())),
            Self::F64(values) => values.iter().for_each(|&value| visit(value)),
        }
    }
}

fn on_host<'a, T: Element>(field: &Field<'a>) -> Result<Cow<'a, [T]>> {
    Ok(match field.as_slice()? {
        Some(values) => Cow::Borrowed(values),
        None => Cow::Owned(field.to_vec()?),
    })
}

/// The value below which `fraction` of the values lie, rounded to the nearest of them. Reorders `values`.
pub fn quantile(values: &mut [f64], fraction: f64) -> Option<f64> {
    let position = (values.len().checked_sub(1)? as f64 * fraction).round() as usize;
    Some(*values.select_nth_unstable_by(position, f64::total_cmp).1)
}

/// The least and the greatest value that is not NaN. Without any, the first exceeds the second.
pub fn extremes(values: impl IntoIterator<Item = f64>) -> [f64; 2] {
    let widen = |[min, max]: [f64; 2], value| [min.min(value), max.max(value)];
    values.into_iter().fold([f64::INFINITY, f64::NEG_INFINITY], widen)
}
