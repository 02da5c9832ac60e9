//! The integration tests, in one binary so that it can be carried to a machine with a GPU.
//!
//! A test that takes a `Device` runs on both back ends, as `host::name` and `cuda::name`.

mod support;

mod arranging;
mod bad_input;
mod buffer;
mod changed_files;
mod chunk_index;
#[cfg(feature = "cli")]
mod command;
mod consistency;
#[cfg(feature = "cuda")]
mod cust_interop;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod endurance;
mod equivalence;
mod file_kinds;
mod formats;
mod frames;
mod geometry;
#[cfg(feature = "cli")]
mod globs;
mod host_budget;
mod host_decoding;
#[cfg(feature = "cli")]
mod hostile;
mod index;
mod inflate;
#[cfg(feature = "cli")]
mod info;
mod interop;
mod invariants;
mod layering;
mod leases;
mod lz4;
mod masks;
mod means;
mod metadata;
mod outputs;
mod plain_hdf5;
mod protocol;
mod read;
mod reduce;
mod refresh;
#[cfg(all(feature = "remote", feature = "cli"))]
mod remote;
#[cfg(feature = "cli")]
mod render;
mod repeats;
mod runtime;
mod saved_times;
mod selection;
mod series;
mod sets;
mod statistics;
mod stored_types;
mod time;
mod time_sources;
mod transforms;
mod transport;
mod tree;
mod values;
mod waived_checksums;
mod zarr;
mod zstd;
