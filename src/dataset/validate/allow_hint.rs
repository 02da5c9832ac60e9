//! The hint that ends an error which [`Allow`] can switch off.

use crate::dataset::catalog::Allow;

/// Tells how to allow the difference, in a program and on the command line.
pub(super) fn allow_hint(difference: Allow) -> String {
    format!("if that is meant, allow \"{difference}\" when opening (--allow {difference})")
}
