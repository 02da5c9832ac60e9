//! A range of indices, as the caller gives it.

use std::fmt;
use std::ops::{Range, RangeFrom, RangeFull, RangeTo};

use super::selection::Slice;
use crate::{Error, Result};

/// A half-open range of indices with a stride.
///
/// ```
/// let every_sixth_hour = ncfeed::Span::from(0..24).step_by(6);
/// assert_eq!(every_sixth_hour.to_string(), "0:24:6");
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Span {
    /// A negative start counts from the end.
    start: i128,
    /// `None` runs to the end.
    end: Option<i128>,
    stride: usize,
    /// Whether what reaches too far is cut short, rather than refused.
    clips: bool,
}

impl Span {
    /// A slice as in Python: either end may be left out, a negative one counts from the end, and
    /// what reaches too far is cut short.
    ///
    /// ```
    /// assert_eq!(ncfeed::Span::slice(Some(-3), None).bounds(10)?, 7..10);
    /// # Ok::<(), ncfeed::Error>(())
    /// ```
    pub fn slice(start: Option<i64>, end: Option<i64>) -> Self {
        Self { start: start.unwrap_or(0).into(), end: end.map(Into::into), stride: 1, clips: true }
    }

    /// Takes every `stride`th index. A stride of zero is refused where the span is used.
    #[must_use]
    pub fn step_by(self, stride: usize) -> Self {
        Self { stride, ..self }
    }

    /// How far one index is from the next.
    pub fn stride(self) -> usize {
        self.stride
    }

    /// The span's start and end among `len` indices.
    pub fn bounds(self, len: usize) -> Result<Range<usize>> {
        self.checked(len, "indices")
    }

    /// The same span among indices that are yet to grow, or `None` if it counts from the end.
    pub(crate) fn of_growing_indices(self) -> Option<Self> {
        let counts_from_end = self.start < 0 || self.end.is_some_and(|end| end < 0);
        (!counts_from_end).then_some(Self { clips: true, ..self })
    }

    /// The indices that this picks out of `len`; `what` names them in the error.
    pub(crate) fn resolve(self, len: usize, what: &str) -> Result<Slice> {
        let bounds = self.checked(len, what)?;
        Ok(Slice::new(bounds.start, bounds.len().div_ceil(self.stride), self.stride))
    }

    fn checked(self, len: usize, what: &str) -> Result<Range<usize>> {
        let place = |index: i128| {
            let index = if index < 0 { (index + len as i128).max(0) } else { index } as usize;
            if self.clips { index.min(len) } else { index }
        };
        let start = place(self.start);
        let end = self.end.map_or(len, place);
        let fault = match self.stride {
            0 => "has a stride of zero".to_owned(),
            _ if end > len || start > len => format!("reaches past the {len} that there are"),
            _ if start > end && !self.clips => "ends before it starts".to_owned(),
            _ => return Ok(start..end.max(start)),
        };
        Err(Error::InvalidArgument(format!("the range {self} of {what} {fault}")))
    }
}

impl From<Range<usize>> for Span {
    fn from(range: Range<usize>) -> Self {
        Self { end: Some(range.end as i128), ..(range.start..).into() }
    }
}

impl From<RangeTo<usize>> for Span {
    fn from(range: RangeTo<usize>) -> Self {
        (0..range.end).into()
    }
}

impl From<RangeFrom<usize>> for Span {
    fn from(range: RangeFrom<usize>) -> Self {
        Self { start: range.start as i128, end: None, stride: 1, clips: false }
    }
}

impl From<RangeFull> for Span {
    fn from(_: RangeFull) -> Self {
        (0..).into()
    }
}

/// As in Python: `start:end` or `start:end:stride`.
impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.start, self.end.map(|end| end.to_string()).unwrap_or_default())?;
        if self.stride == 1 { Ok(()) } else { write!(f, ":{}", self.stride) }
    }
}
