//! Works out what each sample holds, before any memory is allocated.
//!
//! ```text
//! stacks ─▶ variants, loaded ─▶ step_table ─────▶ layout ──────▶ plan
//!           channels to load    steps of frames   planes, grid   what is copied where
//! ```
//!
//! `resolve` joins these parts.

mod grid;
pub(super) mod layout;
mod loaded;
pub(super) mod plan;
pub(super) mod resolve;
mod step_table;
pub(super) mod variants;
