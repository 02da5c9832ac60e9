//! Slides windows over the chosen steps, and lists the steps that those windows use.

use super::random::fingerprint;
use crate::{Error, Result, Steps};

/// The most steps that can be chosen. Each costs some tens of bytes of host memory, and its index
/// must fit 32 bits.
pub(crate) const MAX_STEPS: usize = 1 << 26;

/// How windows slide over the chosen steps. Distances count chosen steps.
#[derive(Debug, Clone, Copy)]
pub(crate) struct WindowShape {
    /// The number of frames in a window.
    pub len: usize,
    /// The distance from one frame of a window to the next.
    pub spacing: usize,
    /// The distance from the start of one window to the start of the next.
    pub hop: usize,
    pub skips_gaps: bool,
}

impl WindowShape {
    /// The distance from a window's first frame to its last.
    pub fn reach(&self) -> usize {
        (self.len - 1).saturating_mul(self.spacing)
    }
}

/// The windows of one epoch, numbered in the order of the chosen steps.
///
/// A step's *used index* is its index in `used_steps`. Blocks are ranges of used indices.
pub(crate) struct Windows {
    /// The steps that belong to at least one window, in ascending order and without repeats.
    pub used_steps: Vec<usize>,
    /// Whether the steps ascend within each window, and from the start of each window to the next.
    pub is_ascending: bool,
    pub shape: WindowShape,
    /// The used index of each chosen step. That of an unused step serves only the fingerprint.
    used_index_of_chosen: IndexList,
    /// For each window, the index of its first frame among the chosen steps.
    starts: IndexList,
    /// The spacing of `used_steps`, if it is even.
    step_spacing: Option<EvenSpacing>,
}

/// Evenly spaced numbers. A shuffle looks numbers up at random, and to compute one is faster than a cache miss.
#[derive(Clone, Copy)]
struct EvenSpacing {
    first: usize,
    stride: usize,
}

impl EvenSpacing {
    fn of(mut numbers: impl Iterator<Item = usize> + Clone) -> Option<Self> {
        let first = numbers.next()?;
        let spacing = Self { first, stride: numbers.clone().next()?.checked_sub(first)? };
        numbers.zip(1..).all(|(number, position)| number == spacing.at(position)).then_some(spacing)
    }

    fn at(self, position: usize) -> usize {
        self.first + position * self.stride
    }
}

struct IndexList {
    indices: Vec<u32>,
    spacing: Option<EvenSpacing>,
}

impl IndexList {
    fn new(indices: Vec<u32>) -> Self {
        Self { spacing: EvenSpacing::of(indices.iter().map(|&index| index as usize)), indices }
    }

    fn at(&self, position: usize) -> usize {
        self.spacing.map_or_else(|| self.indices[position] as usize, |spacing| spacing.at(position))
    }
}

impl Windows {
    /// No window has chosen steps on both sides of one of `cuts`, which are positions in `chosen`.
    pub fn new(
        steps: &Steps,
        chosen: &[usize],
        cuts: &[usize],
        shape: WindowShape,
    ) -> Result<Self> {
        let mut starts = window_starts(steps, chosen, shape)?;
        starts.retain(|&start| !crosses(cuts, start as usize, shape.reach()));
        if starts.is_empty() && !chosen.is_empty() {
            let span = shape.reach().saturating_add(1);
            log::warn!("the {} steps hold no window that spans {span} of them", chosen.len());
        }
        Ok(Self::from_starts(chosen, starts, shape, chosen.is_sorted()))
    }

    /// Windows of `len` frames, whose steps are listed one window after another.
    pub fn listed(steps: &[usize], len: usize) -> Self {
        let shape = WindowShape { len, spacing: 1, hop: len, skips_gaps: false };
        let is_ascending =
            steps.chunks(len).all(<[usize]>::is_sorted) && steps.iter().step_by(len).is_sorted();
        Self::from_starts(
            steps,
            (0..steps.len() as u32).step_by(len).collect(),
            shape,
            is_ascending,
        )
    }

    /// Only the first `count` windows.
    pub fn truncated(&self, count: usize) -> Self {
        // An unused step stays unused, so any number can stand for it.
        let step_of = |&index: &u32| self.used_steps.get(index as usize).copied().unwrap_or(0);
        let chosen: Vec<usize> = self.used_index_of_chosen.indices.iter().map(step_of).collect();
        Self::from_starts(
            &chosen,
            self.starts.indices[..count].into(),
            self.shape,
            self.is_ascending,
        )
    }

    fn from_starts(
        chosen: &[usize],
        starts: Vec<u32>,
        shape: WindowShape,
        is_ascending: bool,
    ) -> Self {
        let used_steps = used_steps(chosen, &starts, shape);
        let used_index_of = |step: &usize| used_steps.partition_point(|used| used < step) as u32;
        let used_index_of_chosen = IndexList::new(chosen.iter().map(used_index_of).collect());
        let step_spacing = EvenSpacing::of(used_steps.iter().copied());
        Self {
            used_steps,
            is_ascending,
            shape,
            used_index_of_chosen,
            starts: IndexList::new(starts),
            step_spacing,
        }
    }

    pub fn len(&self) -> usize {
        self.starts.indices.len()
    }

    /// The position of a window's first frame among the chosen steps.
    pub fn start(&self, window: usize) -> usize {
        self.starts.at(window)
    }

    /// The step of one frame of a window.
    pub fn step(&self, window: usize, frame: usize) -> usize {
        let used_index = self.used_index(window, frame);
        self.step_spacing
            .map_or_else(|| self.used_steps[used_index], |spacing| spacing.at(used_index))
    }

    /// The used index of one frame of a window.
    pub fn used_index(&self, window: usize, frame: usize) -> usize {
        self.used_index_of_chosen.at(self.start(window) + frame * self.shape.spacing)
    }

    /// The used index of each frame of a window.
    pub fn used_indices(&self, window: usize) -> impl ExactSizeIterator<Item = usize> + Clone {
        (0..self.shape.len).map(move |frame| self.used_index(window, frame))
    }

    pub fn first_step(&self, window: usize) -> usize {
        self.step(window, 0)
    }

    /// The first frame of a window, from `from_frame` on, whose used index is at least `used_index`;
    /// or the window's length if there is none. The steps must ascend.
    pub fn first_frame_reaching(
        &self,
        window: usize,
        from_frame: usize,
        used_index: usize,
    ) -> usize {
        let mut low = from_frame;
        let mut high = self.shape.len;
        while low < high {
            let middle = low.midpoint(high);
            if self.used_index(window, middle) < used_index {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        low
    }

    /// A hash of the steps of all windows.
    pub fn fingerprint(&self) -> u64 {
        let WindowShape { len, spacing, .. } = self.shape;
        let sizes = [len, (len - 1) * spacing, self.used_steps.len(), self.len()];
        let sizes_and_steps = sizes.iter().chain(&self.used_steps).map(|&number| number as u64);
        let indices = self.starts.indices.iter().chain(&self.used_index_of_chosen.indices);
        fingerprint(sizes_and_steps.chain(indices.map(|&index| u64::from(index))))
    }
}

/// For each window, the index of its first frame in `chosen`.
fn window_starts(steps: &Steps, chosen: &[usize], shape: WindowShape) -> Result<Vec<u32>> {
    let reach = shape.reach();
    let end = chosen.len().saturating_sub(reach) as u32;
    let mut starts: Vec<u32> = (0..end).step_by(shape.hop).collect();
    if shape.skips_gaps && reach > 0 && !starts.is_empty() {
        let breaks = steps.breaks(chosen).ok_or_else(|| {
            let path = steps.path(0).unwrap_or("".as_ref());
            Error::mismatch(path, "the steps have no times, so their gaps cannot be found")
        })?;
        let count = starts.len();
        starts.retain(|&start| !crosses(&breaks, start as usize, reach));
        log::info!("{} of {count} windows cross a gap or a repeat in time", count - starts.len());
    }
    Ok(starts)
}

/// Whether a window has frames both before one of the ascending `positions`, and at or after it.
fn crosses(positions: &[usize], start: usize, reach: usize) -> bool {
    let next = positions.get(positions.partition_point(|&position| position <= start));
    next.is_some_and(|&position| position <= start + reach)
}

/// The chosen steps that belong to a window, sorted and without repeats.
fn used_steps(chosen: &[usize], starts: &[u32], shape: WindowShape) -> Vec<usize> {
    // For each chosen step, the most frames that any window has at and after that step.
    let mut frames_left = vec![0; chosen.len()];
    for &start in starts {
        frames_left[start as usize] = shape.len as u32;
    }
    for index in shape.spacing..chosen.len() {
        let carried_over = frames_left[index - shape.spacing].saturating_sub(1);
        frames_left[index] = frames_left[index].max(carried_over);
    }
    let used = chosen.iter().zip(frames_left).filter(|&(_, frames)| frames > 0);
    let mut used: Vec<usize> = used.map(|(&step, _)| step).collect();
    used.sort_unstable();
    used.dedup();
    used
}
