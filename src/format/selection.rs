//! Which indices of a variable are wanted, and where they go.

use std::fmt;
use std::ops::{Range, RangeFrom, RangeFull};

use crate::decode::dense_strides;
use crate::{Error, Result};

/// A half-open range of indices with a stride.
///
/// ```
/// let every_sixth_hour = ncfeed::Span::from(0..24).step_by(6);
/// assert_eq!(every_sixth_hour.to_string(), "0:24:6");
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Span {
    start: usize,
    /// `None` runs to the end.
    end: Option<usize>,
    stride: usize,
}

impl Span {
    /// Takes every `stride`th index. A stride of zero is refused where the span is used.
    #[must_use]
    pub fn step_by(self, stride: usize) -> Self {
        Self { stride, ..self }
    }

    /// The indices that this picks out of `len`; `what` names them in the error.
    pub(crate) fn resolve(self, len: usize, what: &str) -> Result<Slice> {
        let end = self.end.unwrap_or(len);
        let fault = match self.stride {
            0 => "has a stride of zero".to_owned(),
            _ if end > len || self.start > len => format!("reaches past the {len} that there are"),
            _ if self.start > end => "ends before it starts".to_owned(),
            stride => {
                let count = (end - self.start).div_ceil(stride);
                return Ok(Slice::new(self.start, count, stride));
            }
        };
        Err(Error::InvalidArgument(format!("the range {self} of {what} {fault}")))
    }
}

impl From<Range<usize>> for Span {
    fn from(range: Range<usize>) -> Self {
        Self { start: range.start, end: Some(range.end), stride: 1 }
    }
}

impl From<RangeFrom<usize>> for Span {
    fn from(range: RangeFrom<usize>) -> Self {
        Self { start: range.start, end: None, stride: 1 }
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

/// Evenly spaced indices that are known to exist.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Slice {
    pub start: usize,
    pub count: usize,
    pub stride: usize,
}

impl Slice {
    pub fn new(start: usize, count: usize, stride: usize) -> Self {
        // A stride that is never taken may be huge; dropping it keeps products of strides in range.
        Self { start, count, stride: if count > 1 { stride } else { 1 } }
    }

    pub fn all(len: usize) -> Self {
        Self::new(0, len, 1)
    }

    pub fn index(self, position: usize) -> usize {
        self.start + position * self.stride
    }

    /// From the first index to one past the last.
    pub fn bounds(self) -> Range<usize> {
        self.start..self.count.checked_sub(1).map_or(self.start, |last| self.index(last) + 1)
    }

    /// The indices that lie in `range`, and how many come before them.
    pub fn within(self, range: Range<usize>) -> (usize, Self) {
        let before =
            |index: usize| index.saturating_sub(self.start).div_ceil(self.stride).min(self.count);
        let (first, end) = (before(range.start), before(range.end));
        (first, Self::new(self.index(first), end - first, self.stride))
    }
}

/// A box of a variable, and its place in a frame.
#[derive(Debug, Clone)]
pub(crate) struct Selection {
    /// One for each dimension, in the file's order.
    pub slices: Vec<Slice>,
    /// Elements between neighbours along each dimension, in the target.
    pub target_strides: Vec<u64>,
    /// Where the first element goes.
    pub target: u64,
}

impl Selection {
    /// A whole variable, laid out as it is stored.
    pub fn all(shape: &[usize]) -> Self {
        let slices = shape.iter().map(|&len| Slice::all(len)).collect();
        Self { slices, target_strides: dense_strides(shape, 1), target: 0 }
    }

    pub fn elements(&self) -> u64 {
        self.slices.iter().map(|slice| slice.count as u64).product()
    }

    /// Keeps the part that lies in `range` along `axis`.
    pub fn narrow(&mut self, axis: usize, range: Range<usize>) {
        let (skipped, slice) = self.slices[axis].within(range);
        self.slices[axis] = slice;
        self.target += skipped as u64 * self.target_strides[axis];
    }
}
