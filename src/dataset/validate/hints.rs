//! The hints that end an error or a warning, by naming an option.

use crate::dataset::catalog::Allow;

pub(super) const ALIGN: &str = "open with align (--align) to arrange all files like the first";
pub(super) const DROP_REPEATS: &str =
    "open with drop_repeats (--drop-repeats) to keep the first step at each time";

/// Tells how to allow the difference, in a program and on the command line.
pub(in crate::dataset) fn allow(difference: Allow) -> String {
    format!("if that is meant, allow \"{difference}\" when opening (--allow {difference})")
}

pub(super) fn coalesce(dimension: &str) -> String {
    format!("if only one {dimension} holds each value, open with coalesce (--coalesce {dimension})")
}
