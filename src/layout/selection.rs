//! Which indices of a variable are wanted, and where they go.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use crate::decode::{PerAxis, dense_strides};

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
        let first = before(range.start);
        let end = before(range.end);
        (first, Self::new(self.index(first), end - first, self.stride))
    }
}

/// Indices in any order, as runs that are evenly spaced. Clones share them.
///
/// A run is empty only if it is the only one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Indices(Arc<[IndexRun]>);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct IndexRun {
    pub slice: Slice,
    /// Whether it is taken from its last index to its first.
    pub backwards: bool,
}

impl IndexRun {
    fn index(self, position: usize) -> usize {
        self.slice.index(if self.backwards { self.slice.count - 1 - position } else { position })
    }
}

impl Indices {
    pub fn len(&self) -> usize {
        self.0.iter().map(|run| run.slice.count).sum()
    }

    pub fn get(&self, position: usize) -> Option<usize> {
        let (before, run) =
            self.runs().find(|(before, run)| position < before + run.slice.count)?;
        Some(run.index(position - before))
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = usize> + use<> {
        let runs = Arc::clone(&self.0);
        let mut run = 0;
        let mut taken = 0;
        (0..self.len()).map(move |_| {
            if taken == runs[run].slice.count {
                run += 1;
                taken = 0;
            }
            taken += 1;
            runs[run].index(taken - 1)
        })
    }

    /// Each run, with the number of indices before it.
    pub fn runs(&self) -> impl ExactSizeIterator<Item = (usize, IndexRun)> {
        let mut before = 0;
        self.0.iter().map(move |&run| {
            before += run.slice.count;
            (before - run.slice.count, run)
        })
    }

    /// The same points of a dimension of length `len`, counted from its other end.
    pub fn mirrored(&self, len: usize) -> Self {
        let mirror = |&IndexRun { slice, backwards }: &IndexRun| IndexRun {
            slice: Slice { start: len.saturating_sub(slice.bounds().end), ..slice },
            backwards: !backwards,
        };
        Self(self.0.iter().map(mirror).collect())
    }

    pub fn reversed(&self) -> Self {
        Self(
            self.0.iter().rev().map(|&run| IndexRun { backwards: !run.backwards, ..run }).collect(),
        )
    }
}

/// For the log: `4:9, 12:20:2`, whichever way each run is taken.
impl fmt::Display for Indices {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let describe = |run: &IndexRun| match (run.slice.bounds(), run.slice.stride) {
            (Range { start, end }, 1) => format!("{start}:{end}"),
            (Range { start, end }, stride) => format!("{start}:{end}:{stride}"),
        };
        f.write_str(&self.0.iter().map(describe).collect::<Vec<_>>().join(", "))
    }
}

impl From<Slice> for Indices {
    fn from(slice: Slice) -> Self {
        Self([IndexRun { slice, backwards: false }].into())
    }
}

impl FromIterator<usize> for Indices {
    fn from_iter<I: IntoIterator<Item = usize>>(indices: I) -> Self {
        let mut indices = indices.into_iter().peekable();
        let mut runs = Vec::new();
        while let Some(first) = indices.next() {
            let mut last = first;
            let mut count = 1;
            let stride = indices.peek().map_or(0, |next| next.wrapping_sub(first));
            while let Some(next) =
                indices.next_if(|next| stride != 0 && next.wrapping_sub(last) == stride)
            {
                last = next;
                count += 1;
            }
            let slice = Slice::new(first.min(last), count, (stride as isize).unsigned_abs());
            runs.push(IndexRun { slice, backwards: last < first });
        }
        Self(runs.into())
    }
}

/// A box of a variable, and its place in a frame.
#[derive(Debug, Clone)]
pub(crate) struct Selection {
    /// One for each dimension, in the file's order.
    pub slices: PerAxis<Slice>,
    /// Elements between neighbours along each dimension, in the target.
    pub target_strides: PerAxis<i64>,
    /// Where the first element goes.
    pub target: u64,
}

impl Selection {
    /// A whole variable, laid out as it is stored.
    pub fn all(shape: &[usize]) -> Self {
        let slices = shape.iter().map(|&len| Slice::all(len)).collect();
        let target_strides =
            dense_strides(shape, 1).into_iter().map(|stride| stride as i64).collect();
        Self { slices, target_strides, target: 0 }
    }

    /// One slice of each dimension, laid out densely.
    pub fn dense(slices: Vec<Slice>) -> Self {
        let shape: Vec<usize> = slices.iter().map(|slice| slice.count).collect();
        Self { slices: slices.into(), ..Self::all(&shape) }
    }

    /// The boxes that put these indices of each dimension next to each other, at this selection's target
    /// and with its strides.
    pub fn boxes(self, dimensions: &[Indices]) -> Vec<Self> {
        let mut boxes = vec![self];
        for (axis, indices) in dimensions.iter().enumerate() {
            let take = |mut part: Self, (before, run): (usize, IndexRun)| {
                let first =
                    before + if run.backwards { run.slice.count.saturating_sub(1) } else { 0 };
                part.slices[axis] = run.slice;
                part.target += first as u64 * part.target_strides[axis] as u64;
                part.target_strides[axis] *= if run.backwards { -1 } else { 1 };
                part
            };
            let parts =
                boxes.iter().flat_map(|part| indices.runs().map(|run| take(part.clone(), run)));
            boxes = parts.collect();
        }
        boxes
    }

    /// The least range of each dimension that covers all of `boxes`.
    pub fn bounding_box(boxes: &[Self]) -> Vec<Range<usize>> {
        let ndim = boxes.first().map_or(0, |first| first.slices.len());
        let cover = |axis: usize| {
            let bounds = boxes.iter().map(|part| part.slices[axis].bounds());
            bounds.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or_default()
        };
        (0..ndim).map(cover).collect()
    }

    pub fn elements(&self) -> u64 {
        self.slices.iter().map(|slice| slice.count as u64).product()
    }

    /// How many chunks of this shape it touches.
    pub fn chunks(&self, shape: &[usize]) -> u64 {
        let along = |(slice, &len): (&Slice, &usize)| {
            let bounds = slice.bounds();
            slice.count.min(bounds.end.div_ceil(len) - bounds.start / len) as u64
        };
        self.slices.iter().zip(shape).map(along).fold(1, u64::saturating_mul)
    }

    /// The same box in a variable that has one more axis, along which the box has one `index`.
    pub fn insert_axis(&mut self, axis: usize, index: usize) {
        self.slices.insert(axis, Slice::new(index, 1, 1));
        self.target_strides.insert(axis, 0);
    }

    /// Visits its part in each cell of a grid that it touches.
    pub(super) fn for_each_cell(&self, cell_shape: &[usize], visit: &mut impl FnMut(&Self)) {
        let Some((&cell_len, inner_shape)) = cell_shape.split_first() else { return visit(self) };
        let axis = self.slices.len() - cell_shape.len();
        let slice = self.slices[axis];
        let mut position = 0;
        while position < slice.count {
            let start = slice.index(position) / cell_len * cell_len;
            let mut part = self.clone();
            part.restrict(axis, start..start + cell_len);
            position += part.slices[axis].count;
            part.for_each_cell(inner_shape, visit);
        }
    }

    /// Keeps the part that lies in `range` along `axis`.
    pub fn restrict(&mut self, axis: usize, range: Range<usize>) {
        let (skipped, slice) = self.slices[axis].within(range);
        self.slices[axis] = slice;
        self.target = self.target.wrapping_add_signed(skipped as i64 * self.target_strides[axis]);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn runs_hold_the_indices_in_their_order(list in prop::collection::vec(0..6usize, 0..12)) {
            let indices: Indices = list.iter().copied().collect();
            prop_assert_eq!(&indices.iter().collect::<Vec<_>>(), &list);
            prop_assert!(indices.mirrored(6).iter().eq(list.iter().map(|index| 5 - index)));
            prop_assert!(indices.reversed().iter().eq(list.into_iter().rev()));
        }
    }
}
