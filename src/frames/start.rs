//! Turns the options into running [`Frames`].

use std::cell::LazyCell;
use std::ops::RangeBounds;
use std::sync::Arc;

use crate::buffer::{BufferPlan, lead};
use crate::dataset::ResolvedChannel;
use crate::error::check_count;
use crate::frames::budget::fit::PlanRequest;
use crate::frames::budget::plan::ChannelGroup;
use crate::frames::builder::StepSelection;
use crate::frames::order::epoch::Shard;
use crate::frames::order::windows::{MAX_STEPS, WindowShape, Windows};
use crate::frames::prefetch::prefetcher::Prefetcher;
use crate::frames::prefetch::ring::PrefetchRing;
use crate::frames::prefetch::schedule::Schedule;
use crate::frames::{Frames, FramesBuilder, budget::advice};
use crate::{Cache, Channel, Error, Result, Steps};

impl FramesBuilder {
    /// Checks the options against the series.
    pub(super) fn prepare(&self) -> Result<(BufferPlan, Windows)> {
        let WindowShape { len, spacing, hop, .. } = self.sliding;
        check_count("frames in a window", len, MAX_STEPS)?;
        check_count("steps in a spacing", spacing, MAX_STEPS)?;
        check_count("steps in a hop", hop, usize::MAX)?;
        self.own_shard()?;
        let mut buffer = self.buffer.clone().variables(self.channels()?);
        if let Some(cached) = self.cache.as_ref().map(Cache::device) {
            if let Some(device) = buffer.device.as_ref().filter(|&device| device != cached) {
                let fault =
                    format!("the frames are to be on {device}, but the cache is on {cached}");
                return Err(Error::InvalidArgument(fault));
            }
            buffer = buffer.device(cached.clone());
        }
        let mut prepared = buffer.prepare()?;
        prepared.cache = self.cache.clone();
        let steps = &lead(&prepared.channels).steps;
        let windows = Windows::new(steps, &self.chosen_steps(&prepared.channels)?, self.sliding)?;
        Ok((prepared, windows))
    }

    /// A group's members divide the shard of their rank.
    pub(super) fn own_shard(&self) -> Result<Shard> {
        let ((rank, world_size), member) = (self.shard.unwrap_or((0, 1)), self.buffer.share);
        check_count("shards", world_size, usize::MAX / member.of)?;
        if rank >= world_size {
            let fault = format!(
                "there is no rank {rank}: the world size is {world_size}, and ranks count from 0"
            );
            return Err(Error::InvalidArgument(fault));
        }
        Ok(Shard {
            rank: rank * member.of + member.rank,
            world_size: world_size * member.of,
            is_equal: self.equal_shards.unwrap_or(self.shard.is_some()),
        })
    }

    /// `reserved` bytes of the budget are left for batches.
    pub(super) fn start(
        &self,
        prepared: BufferPlan,
        windows: Windows,
        reserved: usize,
    ) -> Result<Frames> {
        let groups = ChannelGroup::all(&prepared.channels, &windows);
        let request = PlanRequest {
            prepared: &prepared,
            windows: &windows,
            groups: &groups,
            shuffle: self.shuffle,
            shard: self.own_shard()?,
            looping: self.looping,
            keeps_blocks: self.keeps_blocks,
            reserved,
        };
        let lean = LazyCell::new(|| prepared.lean());
        let fit = |prepared| {
            let request = PlanRequest { prepared, ..request };
            request.fit().map(|fitted| (request, fitted))
        };
        let (request, (plan, order, repeats)) = fit(&prepared).or_else(|_| fit(&*lean))?;
        advice::give(&request, &plan, &order, &repeats);

        let mut lanes: Vec<PrefetchRing> = Vec::new();
        for lane in &plan.lanes {
            let first_slot = lanes.iter().map(PrefetchRing::slots).sum();
            lanes.push(PrefetchRing::new(
                lane,
                first_slot,
                request.is_in_order(),
                self.keeps_blocks,
            ));
        }
        let lane_of = |channel| groups.iter().position(|group| group.channels.contains(&channel));
        let lane_of =
            (0..prepared.channels.len()).map(|channel| lane_of(channel).unwrap_or(0)).collect();
        let rings = plan.lanes.into_iter().map(|lane| lane.ring).collect();
        let buffer = request.prepared.clone().start(rings)?;
        let schedule = Schedule::new(Arc::new(windows), order, self.looping, self.reverse);
        let mut prefetcher = Prefetcher::new(buffer, lanes, lane_of, schedule, self.on_bad_file);
        prefetcher.reroute()?;
        Ok(Frames {
            prefetcher,
            has_failed: false,
            batch_start: None,
            decodes_per_chunk: repeats.factor,
            prints: Default::default(),
        })
    }

    /// Each with the part of the common region that bears on it.
    fn channels(&self) -> Result<Vec<Channel>> {
        let channels = self.buffer.requested_channels()?;
        let variables = channels.iter().map(|channel| self.series.variable(channel.variable()));
        let variables: Vec<_> = variables.collect::<Result<_>>()?;
        let is_known =
            |name: &str| variables.iter().any(|variable| variable.dimensions().contains(&name));
        // A dimension that none has goes to all, so that the first refuses it.
        let within = |(channel, variable): (Channel, &crate::VariableInfo)| {
            channel.within(&self.region, |name| {
                variable.dimensions().contains(&name) || !is_known(name)
            })
        };
        Ok(channels.into_iter().zip(&variables).map(within).collect())
    }

    fn chosen_steps(&self, channels: &[Arc<ResolvedChannel>]) -> Result<Vec<usize>> {
        let steps = &lead(channels).steps;
        let (count, all): (usize, Box<dyn Iterator<Item = usize>>) = match &self.chosen {
            StepSelection::List(list) => (list.len(), Box::new(list.iter().copied())),
            StepSelection::Span(span) => {
                let slice = span.resolve(steps.len(), "steps")?;
                (slice.count, Box::new(slice.bounds().step_by(slice.stride)))
            }
        };
        // A list may repeat its steps.
        let check = |count: usize| {
            let mut stepped = channels.iter().filter(|channel| !channel.is_static);
            stepped.try_for_each(|channel| channel.check_stream(count.min(steps.len())))
        };
        let times = self.times.filter(|_| !steps.is_empty());
        match times {
            Some(_) => steps.calendar().map(drop).ok_or_else(|| no_times(steps))?,
            // Before they cost memory.
            None => check(count)?,
        }
        if count > MAX_STEPS {
            let fault = format!("more than {MAX_STEPS} steps are chosen; take them in parts");
            return Err(Error::unsupported(steps.path(0).unwrap_or("".as_ref()), fault));
        }
        let is_in_time = |step| {
            times.is_none_or(|times| steps.time(step).is_some_and(|own| times.contains(&own)))
        };
        let mut chosen = Vec::new();
        for step in all {
            if step >= steps.len() {
                return Err(no_step(step, steps));
            }
            chosen.extend(is_in_time(step).then_some(step));
        }
        if chosen.is_empty() && count > 0 {
            log::warn!("none of the {count} chosen steps lies in the range of times");
        }
        check(chosen.len())?;
        Ok(chosen)
    }
}

pub(super) fn no_step(step: usize, steps: &Steps) -> Error {
    Error::InvalidArgument(format!(
        "there is no step {step}: the series has {}, numbered from 0",
        steps.len()
    ))
}

pub(super) fn no_times(steps: &Steps) -> Error {
    Error::mismatch(
        steps.path(0).unwrap_or("".as_ref()),
        "the steps have no times; give their numbers",
    )
}
