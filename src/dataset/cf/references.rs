//! Parses the attributes that list variables under keys: `grid_mapping` and `formula_terms`.

/// Splits `a: x y b: z` into each key and the words after it. A word before any key is a key too.
pub(crate) fn lists(text: &str) -> Vec<(&str, Vec<&str>)> {
    let mut lists: Vec<(&str, Vec<&str>)> = Vec::new();
    let mut has_key = false;
    for part in text.split_inclusive(':') {
        let mut words = part.split([' ', ',', ':', '\t', '\n']).filter(|word| !word.is_empty());
        let key = if part.ends_with(':') { words.next_back() } else { None };
        match lists.last_mut() {
            Some((_, list)) if has_key => list.extend(words),
            _ => lists.extend(words.map(|word| (word, Vec::new()))),
        }
        has_key |= key.is_some();
        lists.extend(key.map(|key| (key, Vec::new())));
    }
    lists
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_found_however_they_are_spaced() {
        assert_eq!(lists(""), []);
        assert_eq!(lists("crs"), [("crs", vec![])]);
        for text in ["a: x y b: z", "a:x y, b:z", " a : x\ty\nb :z "] {
            assert_eq!(lists(text), [("a", vec!["x", "y"]), ("b", vec!["z"])], "{text}");
        }
    }
}
