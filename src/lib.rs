//! Streams NetCDF climate data into GPU memory ahead of the code that needs it.
//!
//! Open a [`Series`] of files, and build [`Frames`] over it. Steps are read, uploaded and decoded in
//! the background, ahead of the loop that takes them.
//!
//! ```
//! use ncfeed::{Frames, Series};
//!
//! let series = Series::open("data/storm")?;
//! let frames = Frames::builder(&series).variables(["T"]).build()?;
//! let stream = frames.device().stream()?;
//! for window in frames {
//!     window?[0].field("T")?.on::<f32, _>(&stream, |view| {
//!         // Queue kernels on `stream` that read `view.ptr()`.
//!         assert_eq!(view.shape(), [6, 37, 48]); // lev, lat, lon
//!     })?;
//! }
//! # Ok::<(), ncfeed::Error>(())
//! ```
//!
//! [`Batches`] stacks frames for training, and [`Samples`] gives inputs and targets together. A
//! [`GpuBuffer`] leaves it to the caller what is loaded into which slot.
//! A [`Lease`] lends what they give to other languages and libraries.
//!
//! The machinery below them is public too: a [`Fold`] over host slices, the asynchronous operations
//! of an [`Array`], a [`Cache`], and a [`Group`] of devices.
//!
//! # Features
//!
//! | feature | what it adds |
//! |---|---|
//! | `cuda` | the CUDA back end; without it, frames are delivered in host memory |
//! | `static` | libnetcdf and HDF5, built from source and linked in |
//! | `remote` (default) | URLs of S3, GCS, Azure and HTTP |
//! | `cli` (default) | the `ncfeed` command |

#[cfg(not(all(unix, target_pointer_width = "64")))]
compile_error!("ncfeed needs a 64-bit Unix system");

// Each layer imports only those below it.
mod lease;

mod read;

mod frames;

pub mod ops;

mod buffer;

mod load;

mod runtime;

mod dataset;

mod format;

mod layout;

mod store;

mod codec;

mod device;

mod decode;

mod error;

mod element;

mod util;

#[cfg(feature = "testing")]
#[doc(hidden)]
pub mod testing;

#[cfg(feature = "testing")]
#[doc(hidden)]
pub use testing::fuzzing;

pub use buffer::{Axis, DataHandle, Field, GpuBuffer, GpuBufferBuilder, Size, Ticket};
pub use dataset::{
    Align, Allow, Attributes, Channel, Coordinate, Dimension, Direction, FileTexts, Geometry,
    GeometryVariable, Grouping, Offset, Series, SeriesBuilder, Skipped, Station, StationCell,
    Statistics, StepDim, Steps, Time, VariableInfo, Weights,
};
pub use decode::{Output, Quantisation};
pub use device::interop;
pub use device::{
    AsStream, Device, HostArray, HostBuffer, Placement, RawStream, Slices, Stream, Timer, Transfer,
    View, ViewMut,
};
pub use element::{Bf16, DType, Element, F16};
pub use error::{Error, Result};
pub use format::Reader;
pub use frames::{
    Batch, BatchInfo, Batches, Forcing, Frame, Frames, FramesBuilder, Means, MeansBuilder,
    NetcdfWriter, OnBadFile, Position, Run, Sample, Samples, Shuffle, Stack, StatisticsBuilder,
    Window,
};
pub use layout::Span;
pub use lease::{Lease, LeasedArray};
pub use load::{Inflate, Metrics, Stage};
pub use read::{ReadBuilder, Values};
pub use runtime::{
    Array, Cache, Cached, Fold, FoldBuilder, Group, Member, Pending, Phases, Resident,
};
pub use store::{Credentials, StorageOptions};

/// The examples in the README and the docs are run as tests.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/frames.md")]
#[doc = include_str!("../docs/graphics.md")]
#[doc = include_str!("../docs/guide.md")]
#[doc = include_str!("../docs/inflate.md")]
#[doc = include_str!("../docs/means.md")]
#[doc = include_str!("../docs/remote.md")]
#[doc = include_str!("../docs/runtime.md")]
#[doc = include_str!("../docs/samples.md")]
#[doc = include_str!("../docs/series.md")]
#[doc = include_str!("../docs/statistics.md")]
struct Manual;
