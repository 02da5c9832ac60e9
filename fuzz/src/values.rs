//! Reads the corners of each variable in several ways.

use ncfeed::fuzzing::Probe;
use ncfeed::{Result, Span};

use crate::accepted;

/// Every other row must be what the whole corner has there. An error of `judge` ends the comparison.
pub fn compare_selections(
    probe: &Probe,
    judge: impl Fn(Result<Vec<u8>>) -> Result<Option<Vec<u8>>>,
) -> Result<()> {
    for (index, (name, shape)) in probe.variables().into_iter().enumerate().take(32) {
        let side = if shape.len() <= 4 { 12 } else { 1 };
        let mut spans = vec![Span::slice(None, Some(side)); shape.len()];
        let Some(all) = judge(probe.read(index, &spans))? else { continue };
        let ends = vec![Span::slice(Some(-side), None).step_by(5); shape.len()];
        judge(probe.read(index, &ends))?;

        let rows = shape.first().map_or(0, |&len| len.min(side as usize));
        if rows > 1 && !all.is_empty() {
            spans[0] = Span::from(1..rows).step_by(2);
            let odd: Vec<_> = all.chunks(all.len() / rows).skip(1).step_by(2).collect();
            let read = accepted(probe.read(index, &spans));
            assert!(read.is_none_or(|read| read == odd.concat()), "{name}");
        }
    }
    Ok(())
}
