//! `ncfeed_dtype`.

use std::ffi::c_int;

use ncfeed::DType::{self, Bf16, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};

use crate::status::{Result, invalid_argument};

/// 0 for a type that is not numeric, and otherwise `DType` plus 1.
pub fn dtype_code(dtype: Option<DType>) -> c_int {
    dtype.map_or(0, |dtype| dtype as c_int + 1)
}

pub fn dtype_of_code(code: c_int) -> Result<DType> {
    let numeric = [I8, U8, I16, U16, I32, U32, I64, U64, F32, F64, F16, Bf16];
    let found = numeric.into_iter().find(|&dtype| dtype_code(Some(dtype)) == code);
    found.ok_or_else(|| invalid_argument(format!("{code} is no numeric ncfeed_dtype")))
}
