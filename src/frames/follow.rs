//! Plays steps as a running program writes them.
//!
//! When play runs out of windows, or a load meets the writer, the frames wait for a newer series and
//! switch to it. Its first steps must be those that were known, so that none is lost or repeated.

use std::task::{Poll, ready};
use std::time::{Duration, Instant};

use super::builder::FramesBuilder;
use super::follower::Follower;
use super::frame::Window;
use super::iterator::{Frames, expect_ready};
use super::periods::StepSelection;
use super::prefetch::prefetcher::OnBadFile;
use super::prefetch::schedule::Schedule;
use super::switch::Statics;
use crate::{Error, Result, Series, Steps};

/// Building reads static variables and long coordinates. It gives up after so long, since nothing can
/// interrupt it.
const MAX_WAIT_IN_BUILD: Duration = Duration::from_secs(10);

impl FramesBuilder {
    pub(super) fn start_following(self) -> Result<Frames> {
        let options = self.checked_for_following()?;
        let mut follower = Follower::start(&options.series)?;
        let start = Instant::now();
        loop {
            let options = options.with_series(expect_ready(follower.look(None))?);
            let plan =
                options.resolve_frames().and_then(|resolved| options.plan_frames(resolved, None));
            match plan.and_then(|plan| options.allocate(plan)) {
                Ok(mut frames) => {
                    frames.follower = Some(follower);
                    return frames.reschedule().map(|()| frames);
                }
                Err(error)
                    if options.is_due_to_writer(&error) && start.elapsed() < MAX_WAIT_IN_BUILD => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// Refuses the options that need all steps from the start, or that would lose some.
    fn checked_for_following(self) -> Result<Self> {
        let span = match self.step_selection {
            StepSelection::Span(span) => {
                span.of_growing_indices().ok_or("steps counted from the end")
            }
            StepSelection::List(_) => Err("a list of steps"),
        };
        let conflicts = [
            (self.shuffle.is_some(), "a shuffle"),
            (self.looping, "looping"),
            (self.shard.is_some() || self.buffer.share.count > 1, "shards"),
            (self.on_bad_file == OnBadFile::Skip, "skipping bad files in play"),
        ];
        let conflict = conflicts.into_iter().find(|(is_set, _)| *is_set);
        match conflict.map_or(span, |(_, option)| Err(option)) {
            Ok(span) => Ok(self.steps(span)),
            Err(option) => {
                Err(Error::InvalidArgument(format!("follow cannot be combined with {option}")))
            }
        }
    }

    fn with_series(&self, series: Series) -> Self {
        let mut options = Self { series: series.clone(), ..self.clone() };
        options.buffer.series = series;
        options
    }

    /// A file that changes while it is read can seem to have any fault.
    fn is_due_to_writer(&self, error: &Error) -> bool {
        matches!(error, Error::BeingWritten { .. })
            || error.path().is_some_and(|path| self.series.is_written_to(path))
    }

    /// Whether any step after these could be chosen.
    fn may_choose_after(&self, steps: &Steps) -> bool {
        let StepSelection::Span(span) = self.step_selection else { return false };
        let count_among = |len| span.resolve(len, "steps").map_or(0, |slice| slice.count);
        let last_time = steps.len().checked_sub(1).and_then(|last| steps.time(last));
        count_among(steps.len()) < count_among(isize::MAX as usize)
            && !last_time.is_some_and(|time| self.periods.end_by(time))
    }
}

impl Frames {
    /// The next window. In following, that may be of steps that have yet to arrive.
    pub(super) fn next_or_arrival(
        &mut self,
        deadline: Option<Instant>,
    ) -> Poll<Option<Result<Window>>> {
        loop {
            if let Some(follower) = self.follower.as_mut().filter(|follower| follower.is_waiting) {
                let series = ready!(follower.look(deadline))?;
                if !self.take_arrivals(series)? {
                    continue;
                }
            }
            let outcome = ready!(self.prefetcher.next(deadline));
            let must_wait = self.follower.is_some()
                && match &outcome {
                    None => !self.is_reversed() && self.options.may_choose_after(self.steps()),
                    Some(Err(error)) => self.options.is_due_to_writer(error),
                    Some(Ok(_)) => false,
                };
            if let Some(follower) = &mut self.follower {
                follower.is_waiting = must_wait;
            }
            if !must_wait {
                return Poll::Ready(outcome);
            }
        }
    }

    /// Goes on with a newer series. Returns false if the writer has to get further first.
    fn take_arrivals(&mut self, series: Series) -> Result<bool> {
        if series.is_clone_of(&self.options.series) {
            return Ok(true);
        }
        let options = self.options.with_series(series);
        for (channel, resolved) in
            options.buffer.requested_channels()?.iter().zip(self.buffer().channels())
        {
            if !resolved.is_static {
                let steps = options.series.steps(channel.variable())?;
                check_continues(&resolved.steps, &steps)?;
            }
        }
        match self.replace_options(options.clone(), Statics::Keep, Schedule::continue_from) {
            Err(error) if options.is_due_to_writer(&error) => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }

    /// The options with the steps that have arrived, if they follow a series. If these frames do not
    /// follow that series yet, its follower too.
    pub(super) fn options_to_switch_to(
        &self,
        options: FramesBuilder,
    ) -> Result<(FramesBuilder, Option<Follower>)> {
        if !options.follows {
            return Ok((options, None));
        }
        let options = options.checked_for_following()?;
        if self
            .follower
            .as_ref()
            .is_some_and(|follower| follower.given.is_clone_of(&options.series))
        {
            return Ok((options.with_series(self.options.series.clone()), None));
        }
        let mut follower = Follower::start(&options.series)?;
        Ok((options.with_series(expect_ready(follower.look(None))?), Some(follower)))
    }
}

/// Fails unless each known step has kept its number, its file and its time.
fn check_continues(known: &Steps, now: &Steps) -> Result<()> {
    fn path_of(steps: &Steps, step: usize) -> Option<&std::path::Path> {
        steps.path(steps.locate(step)?.0)
    }
    let is_kept = |step: usize| {
        path_of(known, step).map(|path| path.as_os_str())
            == path_of(now, step).map(|path| path.as_os_str())
            && known.time(step).is_none_or(|time| now.time(step) == Some(time))
    };
    let Some(step) = (0..known.len()).find(|&step| !is_kept(step)) else { return Ok(()) };
    let path = path_of(now, step).or(path_of(known, step)).unwrap_or("".as_ref());
    let fault = format!(
        "step {step} is no longer the step that it was; a series that is followed may only gain steps at its end"
    );
    Err(Error::mismatch(path, fault))
}
