//! Writes JSON that is safe on a terminal.

use serde_json::Value;

use crate::escape::is_unsafe_to_print;

/// Serialises JSON with every character escaped that is unsafe on a terminal. JSON itself escapes
/// only the first 32. The others can occur only inside strings, where an escape is valid.
pub fn to_escaped_json(value: &Value) -> String {
    let mut text = String::new();
    for character in value.to_string().chars() {
        match is_unsafe_to_print(character) {
            true => text.extend(
                character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")),
            ),
            false => text.push(character),
        }
    }
    text
}
