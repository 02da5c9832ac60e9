//! Works out what each sample holds, before any memory is allocated.
//!
//! ```text
//! stacks ─▶ variants, loaded ─▶ step_table, sample_steps ─▶ layout, stack_planner ─▶ plan
//!           channels to load    the steps of each frame     what is copied where
//! ```
//!
//! `resolve` joins these parts.

mod grid;
pub(super) mod layout;
mod loaded;
pub(super) mod plan;
pub(super) mod resolve;
mod sample_steps;
mod stack_planner;
mod step_table;
pub(super) mod variants;
