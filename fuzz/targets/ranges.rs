//! The command's ranges mean what Python's slices do, and its numbers keep their promises.
#![no_main]

#[path = "../../src/bin/ncfeed/syntax.rs"]
#[expect(dead_code, reason = "only its parsers are wanted")]
mod syntax;

use ncfeed::{Placement, Span};
use ncfeed_fuzz::accepted;

libfuzzer_sys::fuzz_target!(|input: (u8, usize, usize, &str)| {
    let (short, a, b, text) = input;
    if let Ok(range) = syntax::parse_index_range(text) {
        let span = range.span();
        assert_eq!(syntax::parse_index_range(&range.to_string()).map(|same| same.span()), Ok(span));
        let picked: Vec<_> = span.bounds(short.into()).unwrap().step_by(span.stride()).collect();
        assert_eq!(picked, as_in_python(text, short.into()));
        let bounds = span.bounds(a).unwrap();
        assert!(bounds.start <= bounds.end && bounds.end <= a);
    }
    let len = a.rotate_left(short.into());
    assert_eq!(accepted(Span::from(a..b).bounds(len)), (a <= b && b <= len).then_some(a..b));

    if let Ok(range) = syntax::parse_range(text) {
        assert!(
            range.start() < range.end() && range.start().is_finite() && range.end().is_finite()
        );
        let shown: f64 = syntax::format_six_digits(*range.end()).parse().unwrap();
        assert!((shown - range.end()).abs() <= range.end().abs() * 1e-5, "{shown}");
    }
    assert!(syntax::split_list(text).is_none_or(|items| items.iter().all(|item| !item.is_empty())));
    assert_ne!(syntax::parse_size(text), Ok(0));
    ncfeed_fuzz::heap::within(1 << 20, || accepted(text.parse::<Placement>()));
});

fn as_in_python(text: &str, len: i128) -> Vec<usize> {
    if let Ok(index) = text.parse::<i128>() {
        return Vec::from_iter(
            (-len..len).contains(&index).then(|| index.rem_euclid(len) as usize),
        );
    }
    let part = |at| text.split(':').nth(at).and_then(|part| part.parse::<i128>().ok());
    let index = |at| part(at).map(|own| if own < 0 { own + len } else { own }.clamp(0, len));
    let (start, end, stride) = (index(0).unwrap_or(0), index(1).unwrap_or(len), part(2));
    (start..end)
        .filter(|at| (at - start) % stride.unwrap_or(1) == 0)
        .map(|at| at as usize)
        .collect()
}
