//! [`Series::read`](crate::Series::read): one array now, in host memory.
//!
//! ```text
//! builder ─▶ context ───────────▶ queue ──────────────▶ file_part ─────────────▶ values
//! options    checked variables,   jobs, for the caller  locates, reads and
//!            chunk indexes        and its helpers       decodes into the array
//! ```
//!
//! A read plans and decodes as a load does. It needs no staging and no stream, so it does not pass through
//! the loader's stages. The calling thread does the work, and helper threads join it where there are several jobs.

mod builder;
mod context;
mod file_part;
mod helpers;
mod queue;
mod values;
mod warnings;

pub use self::builder::ReadBuilder;
pub use self::values::Values;
