//! Prints one line for each public item in the JSON that rustdoc wrote.

use std::error::Error;

/// Automatic traits that follow from private fields, and are no promise. `Send` and `Sync` are one.
const INCIDENTAL: [&str; 6] =
    ["Freeze", "Unpin", "UnsafeUnpin", "UnwindSafe", "RefUnwindSafe", "StructuralPartialEq"];

fn main() -> Result<(), Box<dyn Error>> {
    let json = std::env::args().nth(1).ok_or("usage: ncfeed-api RUSTDOC_JSON")?;
    let api = public_api::Builder::from_rustdoc_json(json).omit_blanket_impls(true).build()?;
    let mut is_in_an_impl = false;
    for line in api.items().map(ToString::to_string) {
        // The methods of a trait follow from the line that says it is implemented.
        if !line.starts_with("pub fn ") && !line.starts_with("pub type ") {
            is_in_an_impl = line.starts_with("impl") && line.contains(" for ");
        } else if is_in_an_impl && line.starts_with("pub fn ") {
            continue;
        }
        if !INCIDENTAL.iter().any(|name| line.contains(&format!("::{name} for "))) {
            println!("{line}");
        }
    }
    Ok(())
}
