//! Plays a list of steps once, as runs that know their positions in the list.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;
use std::time::Duration;

use crate::buffer::lead_channel;
use crate::dataset::ResolvedChannel;
use crate::device::Memory;
use crate::frames::builder::FramesBuilder;
use crate::frames::iterator::Frames;
use crate::frames::order::shard::Shard;
use crate::frames::order::sources::Sources;
use crate::frames::order::windows::Windows;
use crate::frames::resolve::ResolvedOptions;
use crate::frames::run::Run;
use crate::{Channel, Device, Error, Output, Result, Series};

/// How often a wait for a load checks whether the pass was cancelled.
const CANCEL_CHECK_INTERVAL: Duration = Duration::from_millis(50);

/// The caller's options for frames, without those that have no effect on statistics and means.
pub(super) struct SourceOptions {
    builder: FramesBuilder,
    requested_channels: Vec<Channel>,
    /// For no steps.
    resolved: ResolvedOptions,
    cancelled: Arc<AtomicBool>,
}

impl SourceOptions {
    pub fn new(builder: FramesBuilder, cancelled: Arc<AtomicBool>) -> Result<Self> {
        let channels = builder.buffer.requested_channels()?;
        let channels: Vec<_> = channels.into_iter().map(Channel::up_to_transform).collect();
        // `f32` takes half the memory, and gives the same results wherever it rounds no value.
        let mut output = Output::F32;
        for channel in &channels {
            if !builder.series.is_exact_in_f32(channel)? {
                output = Output::F64;
            }
        }
        let builder = builder.variables(channels.clone()).output(output).sentinel(f64::NAN);
        let mut builder = builder.window(1).spacing(1).hop(1).reverse(false).looping(false);
        builder.shuffle = None;
        let resolved = builder.clone().step_list([]).resolve()?;
        let builder = builder.device(resolved.buffer_plan.device.clone());
        Ok(Self { builder, requested_channels: channels, resolved, cancelled })
    }

    pub fn series(&self) -> &Series {
        &self.builder.series
    }

    pub fn requested_channels(&self) -> &[Channel] {
        &self.requested_channels
    }

    pub fn channels(&self) -> &[Arc<ResolvedChannel>] {
        &self.resolved.buffer_plan.channels
    }

    /// The chosen steps of all shards.
    pub fn chosen_steps(&self) -> Result<Vec<usize>> {
        Ok(self.builder.chosen_steps(self.channels())?.steps)
    }

    pub fn shard(&self) -> Shard {
        self.resolved.shard
    }

    pub fn device(&self) -> &Device {
        &self.resolved.buffer_plan.device
    }

    pub fn threads(&self) -> usize {
        self.resolved.buffer_plan.sizing.options.threads
    }

    pub fn budget(&self) -> usize {
        self.resolved.buffer_plan.budget
    }

    /// Starts loading `steps`, as one of `readings` that divide what `reserved` bytes leave of the budget.
    pub fn start(&self, steps: Vec<usize>, reserved: usize, readings: usize) -> Result<RunSource> {
        let budget = self.budget();
        self.start_within(steps, budget.saturating_sub(reserved) / readings).map_err(|mut error| {
            if let Error::OverBudget { what, needed, limit, .. } = &mut error {
                *what += ", and what the pass keeps,";
                *needed = needed.saturating_mul(readings as u64).saturating_add(reserved as u64);
                *limit = budget as u64;
            }
            error
        })
    }

    fn start_within(&self, steps: Vec<usize>, budget: usize) -> Result<RunSource> {
        let windows = Windows::new(
            &lead_channel(self.channels()).steps,
            &steps,
            &[],
            self.builder.window_shape,
        )?;
        let sources = Sources::single(self.channels(), windows);
        let no_shard = Shard { rank: 0, world_size: 1, is_equal: false };
        let mut resolved =
            self.builder.with_groups(self.resolved.buffer_plan.clone(), sources, no_shard);
        resolved.buffer_plan = match resolved.buffer_plan.stated_budget {
            Some(_) => resolved.buffer_plan.with_budget(budget),
            None => resolved.buffer_plan.raised_to(budget),
        };
        Ok(RunSource {
            frames: self.builder.start(resolved, None)?,
            steps,
            position: 0,
            rest: None,
            cancelled: Arc::clone(&self.cancelled),
        })
    }
}

pub(super) struct RunSource {
    frames: Frames,
    steps: Vec<usize>,
    /// The first position that has been neither given nor skipped.
    position: usize,
    /// The frames of a run that have yet to be given.
    rest: Option<Run>,
    cancelled: Arc<AtomicBool>,
}

/// Frames of one run, at consecutive positions.
pub(super) struct PlacedRun {
    pub run: Run,
    pub positions: Range<usize>,
}

impl RunSource {
    /// Waits for the next frames. Their positions jump over the steps that were skipped as unreadable.
    pub fn next(&mut self) -> Result<Option<PlacedRun>> {
        let Some(run) = self.rest.take().map_or_else(|| self.next_run(), |rest| Ok(Some(rest)))?
        else {
            return Ok(None);
        };
        let given = run.steps();
        let skipped = self.steps[self.position..].iter().position(|&step| step == given[0]);
        let start = self.position + skipped.expect("frames come in the order of the list");
        let len = given.iter().zip(&self.steps[start..]).take_while(|(a, b)| a == b).count();
        self.rest = (len < given.len()).then(|| run.part(len..given.len()));
        self.position = start + len;
        let run = if self.rest.is_some() { run.part(0..len) } else { run };
        Ok(Some(PlacedRun { run, positions: start..self.position }))
    }

    fn next_run(&mut self) -> Result<Option<Run>> {
        while !self.cancelled.load(Ordering::Relaxed) {
            if let Poll::Ready(run) = self.frames.next_run_for(usize::MAX, CANCEL_CHECK_INTERVAL) {
                return run.transpose();
            }
        }
        Err(Error::Cancelled)
    }
}

impl PlacedRun {
    /// Where each channel has its frame at `position`, with the later frames behind it. A static channel
    /// has one frame for all positions.
    pub fn frames_at(&self, position: usize) -> Vec<FrameAddress<'_>> {
        let frame = position - self.positions.start;
        let addresses = self.run.fields().map(|field| {
            let (memory, bytes) = field.memory_range();
            let (frame_count, _) = field.frame_count_and_len();
            let offset = if field.is_static() { 0 } else { bytes.len() / frame_count * frame };
            FrameAddress { memory, address: memory.address() + bytes.start + offset }
        });
        addresses.collect()
    }
}

/// Where one channel's frame starts on the device.
#[derive(Clone, Copy)]
pub(super) struct FrameAddress<'a> {
    pub memory: &'a Memory,
    pub address: usize,
}
