//! `libncfeed`. `include/ncfeed.h` documents each function, and what it requires of its caller.
//!
//! Pointer arguments have types such as [`args::StrPtr`], which only C can construct. These types
//! stand for the header's requirements, so the functions themselves are safe code.

mod args;
mod attributes;
mod batches;
mod buffer;
mod channel;
mod coarsener;
mod copy_target;
mod device;
mod dtype;
mod frames;
mod geometry;
mod lease;
mod load;
mod logs;
mod reducer;
mod series;
mod status;
mod vulkan;

use std::ffi::{c_char, c_int};

#[unsafe(no_mangle)]
extern "C" fn ncfeed_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_has_cuda() -> c_int {
    cfg!(feature = "cuda").into()
}
