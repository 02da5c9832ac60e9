//! Checks that files, variables and joined series fit together. docs/series.md lists the rules.

mod common_steps;
pub(super) mod consistency;
pub(super) mod grid;
pub(super) mod hints;
mod join;
mod lost_steps;
mod same_steps;

pub(super) use common_steps::common_steps;
pub(super) use lost_steps::check_no_steps_lost;
pub(super) use same_steps::check_same_steps;
