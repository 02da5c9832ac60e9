//! The steps that a pass reads, in their order, and which of them form the pairs of a tendency.
//!
//! A *position* is an index into that order. A pair belongs to the position of its second step.

use std::ops::Range;

use crate::dataset::{StepTimes, TrajectoryStep};
use crate::frames::errors::steps_have_no_times;
use crate::frames::order::shard::Shard;
use crate::{Error, Offset, Result, Steps};

pub(super) struct Sequence {
    pub steps: Vec<usize>,
    /// For each position, how many positions earlier the first step of its pair is, or 0 without a pair.
    pub lags: Vec<u32>,
    /// The steps before this position are of other shards, and are read only to be subtracted.
    pub first_counted: usize,
}

impl Sequence {
    /// The sequence of all shards together.
    pub fn new(
        steps: &Steps,
        mut chosen: Vec<usize>,
        tendency: Option<Offset>,
        threads: usize,
    ) -> Result<Self> {
        let Some(offset) = tendency else {
            chosen.sort_unstable();
            return Ok(Self::with_lag(chosen, 0));
        };
        if matches!(offset, Offset::Steps(0) | Offset::Micros(0)) {
            return Err(Error::InvalidArgument("the offset of a tendency cannot be zero".into()));
        }
        // Searching for gaps and pairs takes about as long for a step as loading a frame of a few kB.
        let is_range = chosen.is_sorted_by(|step, next| step + 1 == *next);
        let first = chosen.first().filter(|_| is_range);
        let spacing =
            first.and_then(|&first| steps.even_spacing(first..first + chosen.len(), threads));
        // A negative offset has the same pairs, and only changes the sign of their differences.
        let sequence = match (offset, spacing) {
            _ if chosen.is_empty() => Self::with_lag(chosen, 0),
            (Offset::Steps(count), Some(_)) => {
                Self::with_lag(chosen, count.unsigned_abs() as usize)
            }
            (Offset::Steps(count), None) => {
                Self::by_count(steps, chosen, count.unsigned_abs() as usize)
            }
            (Offset::Micros(micros), Some(spacing)) if i128::from(micros) % spacing == 0 => {
                Self::with_lag(chosen, (i128::from(micros) / spacing).unsigned_abs() as usize)
            }
            (Offset::Micros(micros), _) => Self::by_time(steps, &chosen, micros.saturating_abs())?,
        };
        if sequence.max_lag() == 0 {
            let count = sequence.steps.len();
            log::warn!(
                "no two of the {count} chosen steps are {offset} apart, so there is no tendency"
            );
        }
        Ok(sequence)
    }

    fn with_lag(steps: Vec<usize>, lag: usize) -> Self {
        let mut lags = vec![0; steps.len()];
        lags[lag.min(steps.len())..].fill(lag as u32);
        Self { steps, lags, first_counted: 0 }
    }

    fn by_count(steps: &Steps, chosen: Vec<usize>, count: usize) -> Self {
        let mut lags = vec![0; chosen.len()];
        let mut start = 0;
        for end in steps.breaks(&chosen).unwrap_or_default().into_iter().chain([chosen.len()]) {
            lags[count.saturating_add(start).min(end)..end].fill(count as u32);
            start = end;
        }
        Self { steps: chosen, lags, first_counted: 0 }
    }

    fn by_time(steps: &Steps, chosen: &[usize], micros: i64) -> Result<Self> {
        let times = StepTimes::new(steps, chosen).ok_or_else(|| steps_have_no_times(steps))?;
        let timed = times.ordered();
        let mut earlier = 0;
        let lag = |(position, later): (usize, &TrajectoryStep)| {
            let wanted = later.time_after(-micros);
            while timed[earlier].time_after(0) < wanted {
                earlier += 1;
            }
            if timed[earlier].time_after(0) == wanted { (position - earlier) as u32 } else { 0 }
        };
        let mut lags: Vec<u32> = timed.iter().enumerate().map(lag).collect();
        let mut ordered: Vec<usize> = timed.iter().map(|timed| timed.step).collect();
        if ordered.len() < chosen.len() {
            ordered.extend(chosen.iter().filter(|&&step| times.micros(step).is_none()));
            lags.resize(ordered.len(), 0);
        }
        Ok(Self { steps: ordered, lags, first_counted: 0 })
    }

    /// One shard's range of the positions, after the steps of other shards that its pairs need.
    pub fn part_for(self, shard: Shard) -> Self {
        let own = Shard { is_equal: false, ..shard }.range(self.steps.len());
        if own.len() == self.steps.len() {
            return self;
        }
        let mut borrowed: Vec<usize> = self
            .pairs(own.clone())
            .map(|pair| pair.start)
            .filter(|&first| first < own.start)
            .collect();
        borrowed.dedup();
        let first_counted = borrowed.len();
        let renumbered = |position: usize| match position.checked_sub(own.start) {
            Some(within) => first_counted + within,
            None => borrowed.partition_point(|&other| other < position),
        };
        let mut lags = vec![0; first_counted + own.len()];
        for pair in self.pairs(own.clone()) {
            lags[renumbered(pair.end)] = (renumbered(pair.end) - renumbered(pair.start)) as u32;
        }
        let steps = borrowed.iter().copied().chain(own).map(|position| self.steps[position]);
        Self { steps: steps.collect(), lags, first_counted }
    }

    /// The pairs that belong to `positions`, each from the position of its first step to that of its
    /// second. Neither ever descends.
    pub fn pairs(&self, positions: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let pairs = positions.map(|position| position - self.lags[position] as usize..position);
        pairs.filter(|pair| !pair.is_empty())
    }

    pub fn max_lag(&self) -> usize {
        self.lags.iter().copied().max().unwrap_or(0) as usize
    }
}
