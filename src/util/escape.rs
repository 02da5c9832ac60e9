//! Escapes text from files and their names, so that it cannot control a terminal.
//!
//! Errors and log records pass through here. The command includes this file too, for what it prints.

/// As `format!`, followed by [`escape_controls`].
macro_rules! format_escaped {
    ($($message:tt)+) => {
        $crate::util::escape::escape_controls(&format!($($message)+))
    };
}
pub(crate) use format_escaped;

/// One line, with each character that [`is_unsafe_to_print`] spelt as `\n` or `\u{1b}`.
///
/// A backslash stays as it is, so that a message which quotes another does not change it again.
pub(crate) fn escape_controls(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for letter in text.chars() {
        match is_unsafe_to_print(letter) {
            true => line.extend(letter.escape_default()),
            false => line.push(letter),
        }
    }
    line
}

/// Whether a character moves the cursor, starts an escape sequence, reorders the line or hides in it.
pub(crate) fn is_unsafe_to_print(letter: char) -> bool {
    let reorders = matches!(letter, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}');
    let hides = matches!(letter, '\u{200b}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}');
    // Invisible operators, and then the isolates of bidirectional text.
    letter.is_control() || reorders || hides || matches!(letter, '\u{2060}'..='\u{206f}')
}
