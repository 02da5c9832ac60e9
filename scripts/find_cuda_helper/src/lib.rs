//! Stands in for the crate of this name, which cust's build scripts call.
//!
//! The original links libcuda into everything, and panics unless a toolkit has one of two layouts in
//! one of a few places. ncfeed loads the driver at run time, so its products need neither. Its own
//! build script links libcuda into the tests and examples that call cust.
//!
//! Cargo applies the patch only in this workspace. A crate that depends on ncfeed gets the original.

/// Links nothing.
pub fn include_cuda() {
    println!("cargo::rerun-if-changed=build.rs");
}
