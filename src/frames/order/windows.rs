//! Which steps are wanted, and how they fall into windows.

use crate::frames::order::random::Random;
use crate::{Error, Result, Steps};

/// Each costs some tens of bytes of host memory, and its position must fit 32 bits.
pub(crate) const MAX_STEPS: usize = 1 << 26;

/// How windows slide over the chosen steps. The numbers count those steps.
#[derive(Debug, Clone, Copy)]
pub(crate) struct WindowShape {
    pub len: usize,
    pub spacing: usize,
    pub hop: usize,
    pub skips_gaps: bool,
}

/// The windows of one epoch, numbered in the order of the chosen steps.
///
/// A step's *rank* is its position in `used`.
pub(crate) struct Windows {
    /// The steps that some window has, in ascending order.
    pub used: Vec<usize>,
    /// Whether the chosen steps ascend.
    pub ascend: bool,
    pub sliding: WindowShape,
    /// The rank of each chosen step, if it is used.
    ranks: Vec<u32>,
    /// The chosen step at which each window starts.
    starts: Vec<u32>,
}

impl Windows {
    pub fn new(steps: &Steps, chosen: &[usize], sliding: WindowShape) -> Result<Self> {
        let reach = (sliding.len - 1).saturating_mul(sliding.spacing);
        let mut starts: Vec<u32> =
            (0..chosen.len().saturating_sub(reach) as u32).step_by(sliding.hop).collect();
        if sliding.skips_gaps && reach > 0 && !starts.is_empty() {
            let breaks = steps.breaks(chosen).ok_or_else(|| {
                let path = steps.path(0).unwrap_or("".as_ref());
                Error::mismatch(path, "the steps have no times, so their gaps cannot be found")
            })?;
            let before = starts.len();
            starts.retain(|&start| {
                let next = breaks.get(breaks.partition_point(|&at| at <= start as usize));
                next.is_none_or(|&at| at > start as usize + reach)
            });
            log::info!(
                "{} of {before} windows cross a gap or a repeat in time",
                before - starts.len()
            );
        }
        if starts.is_empty() && !chosen.is_empty() {
            let (len, spacing, count) = (sliding.len, sliding.spacing, chosen.len());
            log::warn!("the {count} steps hold no window of {len} with a spacing of {spacing}");
        }

        // How many steps of some window are still to come at each position, its own included.
        let mut left = vec![0; chosen.len()];
        starts.iter().for_each(|&start| left[start as usize] = sliding.len as u32);
        for at in sliding.spacing..chosen.len() {
            left[at] = left[at].max(left[at - sliding.spacing].saturating_sub(1));
        }
        let mut used: Vec<usize> = chosen
            .iter()
            .zip(&left)
            .filter(|(_, left)| **left > 0)
            .map(|(&step, _)| step)
            .collect();
        used.sort_unstable();
        used.dedup();
        let ranks =
            chosen.iter().map(|step| used.partition_point(|own| own < step) as u32).collect();
        Ok(Self { used, ascend: chosen.is_sorted(), sliding, ranks, starts })
    }

    pub fn len(&self) -> usize {
        self.starts.len()
    }

    /// The ranks of a window's steps.
    pub fn ranks(&self, window: usize) -> impl ExactSizeIterator<Item = usize> + Clone {
        (0..self.sliding.len).map(move |member| self.rank(window, member))
    }

    /// The ranks of its first and its last step.
    pub fn ends(&self, window: usize) -> [usize; 2] {
        [0, self.sliding.len - 1].map(|member| self.rank(window, member))
    }

    pub fn first_step(&self, window: usize) -> usize {
        self.used[self.rank(window, 0)]
    }

    /// Stands for the steps of all windows.
    pub fn fingerprint(&self) -> u64 {
        let WindowShape { len, spacing, .. } = self.sliding;
        let sizes = [len, (len - 1) * spacing, self.used.len(), self.starts.len()];
        let wide = sizes.iter().chain(&self.used).map(|&number| number as u64);
        let narrow = self.starts.iter().chain(&self.ranks).map(|&number| u64::from(number));
        Random::of(wide.chain(narrow)).draw()
    }

    /// The first member of a window from `member` on whose rank is at least `rank`, where the steps
    /// ascend. It is the window's length if there is none.
    pub fn first_member_from(&self, window: usize, mut member: usize, rank: usize) -> usize {
        let mut end = self.sliding.len;
        while member < end {
            let middle = member.midpoint(end);
            match self.rank(window, middle) < rank {
                true => member = middle + 1,
                false => end = middle,
            }
        }
        member
    }

    pub fn rank(&self, window: usize, member: usize) -> usize {
        self.ranks[self.starts[window] as usize + member * self.sliding.spacing] as usize
    }
}
