//! Small helpers that know nothing of files or devices.

pub(crate) mod bytes;
pub(crate) mod cores;
pub(crate) mod cpu_cache;
pub(crate) mod escape;
pub(crate) mod idle;
pub(crate) mod names;
pub(crate) mod parallel;
pub(crate) mod size;
