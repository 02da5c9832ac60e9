//! Divides the budget, and gives each run to the accumulator with the frames that are subtracted from it.

use std::ops::Range;
use std::sync::Arc;

use super::earlier::{History, SecondReading};
use super::planes::PlaneLayout;
use super::sequence::Sequence;
use crate::buffer::step_bytes;
use crate::dataset::{PlaneSummary, ResolvedChannel};
use crate::device::Memory;
use crate::frames::run_source::{FrameAddress, PlacedRun, RunSource, SourceOptions};
use crate::ops::{Accumulator, FrameStretch};
use crate::{Error, Result};

/// A second reading needs slots for two frames, so it never takes less than a history of two.
const MIN_SECOND_READING_FRAMES: usize = 2;

pub(super) struct StatisticsPass<'a> {
    sums: Sums,
    source: RunSource,
    earlier: EarlierFrames,
    sequence: &'a Sequence,
}

/// Where the first steps of pairs come from.
enum EarlierFrames {
    /// From the same run, or else from the history. Without a tendency, the history is empty.
    Kept(History),
    ReadAgain(Box<SecondReading>),
}

pub(super) struct Totals {
    /// Of all channels, one after another.
    pub planes: Vec<PlaneSummary>,
    pub step_count: usize,
}

impl<'a> StatisticsPass<'a> {
    pub fn start(
        options: SourceOptions,
        layout: &PlaneLayout,
        sequence: &'a Sequence,
    ) -> Result<Self> {
        let summary_bytes = Accumulator::summary_bytes(&layout.planes, options.budget());
        let own_bytes = summary_bytes.saturating_add(layout.weight_bytes());
        let (source, earlier) = start_loading(&options, sequence, own_bytes)?;
        let channels = options.channels();
        let accumulator = Accumulator::new(
            options.device(),
            channels[0].dtype,
            &layout.planes,
            &layout.weight_tables,
            summary_bytes,
        )?;
        let sums = Sums { accumulator, channels: channels.into(), step_count: 0, pair_count: 0 };
        Ok(Self { sums, source, earlier, sequence })
    }

    pub fn run(mut self) -> Result<Totals> {
        while let Some(run) = self.source.next()? {
            let counted = run.positions.start.max(self.sequence.first_counted)..run.positions.end;
            match &mut self.earlier {
                EarlierFrames::Kept(history) => {
                    add_with_history(&mut self.sums, self.sequence, &run, counted, history)?;
                }
                EarlierFrames::ReadAgain(reading) => {
                    add_with_second_reading(&mut self.sums, self.sequence, &run, counted, reading)?;
                }
            }
        }
        self.sums.finish()
    }
}

/// Keeps a history if that takes at most two thirds of the budget, and loading works with the rest.
fn start_loading(
    options: &SourceOptions,
    sequence: &Sequence,
    own_bytes: usize,
) -> Result<(RunSource, EarlierFrames)> {
    let budget = options.budget();
    let lag = sequence.max_lag();
    let history_bytes = step_bytes(options.channels()).saturating_mul(lag);
    let may_read_twice = lag > MIN_SECOND_READING_FRAMES;
    if !may_read_twice || history_bytes <= budget / 3 * 2 {
        match options.start(sequence.steps.clone(), own_bytes.saturating_add(history_bytes), 1) {
            Err(Error::OverBudget { .. }) if may_read_twice => {}
            source => {
                let source = source?;
                let history = History::new(options.device(), options.channels(), lag)?;
                return Ok((source, EarlierFrames::Kept(history)));
            }
        }
    }
    let source = options.start(sequence.steps.clone(), own_bytes, 2)?;
    let reading = SecondReading::new(sequence, |steps| options.start(steps, own_bytes, 2))?;
    log::warn!(
        "the steps are read twice, because the {lag} frames that the tendency spans have \
         {history_bytes} bytes, and the budget is {budget}; raise the memory budget, or select less"
    );
    Ok((source, EarlierFrames::ReadAgain(reading.into())))
}

/// Queues a whole run with one launch, and one more for the history.
fn add_with_history(
    sums: &mut Sums,
    sequence: &Sequence,
    run: &PlacedRun,
    mut counted: Range<usize>,
    history: &mut History,
) -> Result<()> {
    let mut stretches = Vec::new();
    while !counted.is_empty() {
        let (mut frames, wanted) = next_stretch(sequence, &counted);
        let earlier = match wanted {
            Some(wanted) if wanted.start >= run.positions.start => {
                Some(run.frames_at(wanted.start))
            }
            Some(wanted) => {
                let found = history.find(wanted);
                frames = found.as_ref().map_or(1, |found| found.count);
                found.map(|found| found.first)
            }
            None => None,
        };
        sums.list(&mut stretches, frames, &run.frames_at(counted.start), earlier.as_deref());
        counted.start += frames;
    }
    let copies = history.keep(run);
    let mut lent = memories(&run.frames_at(run.positions.start));
    lent.push(history.memory());
    // SAFETY: the addresses are of loaded frames of the run, and of the pass's own history. A frame is
    // found there only once its copy is queued, and the copies that replace it come after these sums.
    unsafe { sums.accumulator.add(&lent, &stretches, &copies) }
}

/// Queues each stretch of a run by itself, because the second reading holds only one run at a time.
fn add_with_second_reading(
    sums: &mut Sums,
    sequence: &Sequence,
    run: &PlacedRun,
    mut counted: Range<usize>,
    reading: &mut SecondReading,
) -> Result<()> {
    while !counted.is_empty() {
        let (mut frames, wanted) = next_stretch(sequence, &counted);
        let mut earlier = None;
        if let Some(wanted) = wanted {
            let found = reading.find(wanted)?;
            frames = found.as_ref().map_or(1, |found| found.count);
            earlier = found.map(|found| found.first);
        }
        let values = run.frames_at(counted.start);
        let mut stretches = Vec::new();
        sums.list(&mut stretches, frames, &values, earlier.as_deref());
        let lent = memories(values.iter().chain(earlier.iter().flatten()));
        // SAFETY: the addresses are of loaded frames of the two runs.
        unsafe { sums.accumulator.add(&lent, &stretches, &[]) }?;
        counted.start += frames;
    }
    Ok(())
}

/// How many of the first `positions` have the same lag, and the positions that they are paired with.
fn next_stretch(sequence: &Sequence, positions: &Range<usize>) -> (usize, Option<Range<usize>>) {
    let lags = &sequence.lags[positions.clone()];
    let len = lags.iter().take_while(|&&lag| lag == lags[0]).count();
    let first = positions.start - lags[0] as usize;
    (len, (lags[0] > 0).then_some(first..first + len))
}

/// The allocations that hold these frames, each once.
fn memories<'a, 'b: 'a>(frames: impl IntoIterator<Item = &'a FrameAddress<'b>>) -> Vec<&'b Memory> {
    let mut memories: Vec<&Memory> = Vec::new();
    for frame in frames {
        if !memories.iter().any(|known| std::ptr::eq(*known, frame.memory)) {
            memories.push(frame.memory);
        }
    }
    memories
}

/// The accumulator, and the counts of what it was given.
struct Sums {
    accumulator: Accumulator,
    channels: Vec<Arc<ResolvedChannel>>,
    step_count: usize,
    pair_count: usize,
}

impl Sums {
    /// Counts `frames` steps, and appends a stretch for each channel. A static one is listed only once.
    fn list(
        &mut self,
        stretches: &mut Vec<FrameStretch>,
        frames: usize,
        values: &[FrameAddress<'_>],
        earlier: Option<&[FrameAddress<'_>]>,
    ) {
        for (channel, resolved) in self.channels.iter().enumerate() {
            let values = values[channel].address;
            if !resolved.is_static {
                let earlier = earlier.map(|earlier| earlier[channel].address);
                stretches.push(FrameStretch { channel, frames, values, earlier });
            } else if self.step_count == 0 {
                stretches.push(FrameStretch { channel, frames: 1, values, earlier: None });
            }
        }
        self.step_count += frames;
        self.pair_count += earlier.map_or(0, |_| frames);
    }

    fn finish(self) -> Result<Totals> {
        let Self { accumulator, channels, step_count, pair_count } = self;
        let mut planes = Vec::new();
        for (channel, totals) in channels.iter().zip(accumulator.finish()?) {
            planes.extend(totals.into_iter().map(|total| match channel.is_static {
                true => total.repeated(step_count, pair_count),
                false => total,
            }));
        }
        Ok(Totals { planes, step_count })
    }
}
