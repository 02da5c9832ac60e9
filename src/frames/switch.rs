//! Gives running [`Frames`] other options, and keeps their threads and memory.

use super::builder::FramesBuilder;
use super::iterator::Frames;
use super::order::position::Cursor;
use super::prefetch::ring::PrefetchRing;
use super::prefetch::schedule::Schedule;
use crate::Result;

/// What becomes of the static channels when the options are replaced.
#[derive(PartialEq, Eq)]
pub(super) enum Statics {
    Load,
    /// The channels are the same, and the files that they were loaded from may have gone.
    Keep,
}

impl Frames {
    /// Goes on with other options, such as another variable, level or stride. The next window is the
    /// one nearest to the window that was last given or sought. After an error, nothing has changed.
    ///
    /// The threads, the staging and the slots are reused, and frames that the caller holds stay valid.
    /// New ones are made only if the options name other resources, or if the files need larger staging.
    /// It waits only for static variables.
    ///
    /// ```
    /// let series = ncfeed::Series::open("data/storm")?;
    /// let options = ncfeed::Frames::builder(&series);
    /// let mut frames = options.clone().variables(["T"]).build()?;
    /// frames.seek(7)?;
    /// frames.switch(options.variables(["U"]).at("lev", [500.0]))?;
    /// let window = frames.next().unwrap()?;
    /// assert_eq!((window[0].step(), window[0].field("U")?.shape()[0]), (7, 1));
    /// # Ok::<(), ncfeed::Error>(())
    /// ```
    pub fn switch(&mut self, options: FramesBuilder) -> Result<()> {
        let follows = options.follows;
        let (options, new_follower) = self.options_to_switch_to(options)?;
        self.replace_options(options, Statics::Load, |schedule, earlier| {
            schedule.go_to(Cursor::start_of(earlier.cursor().epoch), schedule.is_reversed());
            if let Some(step) = earlier.present_step() {
                schedule.seek(step);
            }
        })?;
        self.follower = new_follower.or(self.follower.take().filter(|_| follows));
        Ok(())
    }

    /// `place` moves the new schedule to where play goes on, given the earlier schedule.
    pub(super) fn replace_options(
        &mut self,
        options: FramesBuilder,
        statics: Statics,
        place: impl FnOnce(&mut Schedule, &mut Schedule),
    ) -> Result<()> {
        let mut resolved = options.resolve_frames()?;
        let has_same_resources = options.buffer.has_same_resources(&self.options.buffer)
            && resolved.buffer_plan.device == *self.device();
        if has_same_resources {
            self.buffer().lend_resources(&mut resolved.buffer_plan);
        }
        let mut plan = options.plan_frames(resolved, None)?;
        if statics == Statics::Keep {
            self.buffer().lend_statics(&mut plan.buffer_plan);
        }
        place(&mut plan.schedule, &mut self.prefetcher.schedule);
        if !(has_same_resources && self.buffer().can_switch_to(&plan.buffer_plan)) {
            let mut frames = options.allocate(plan)?;
            frames.follower = self.follower.take();
            *self = frames;
            return self.reschedule();
        }
        let leased = self.prefetcher.rings.iter().flat_map(PrefetchRing::leased_slots).collect();
        let switch = self.buffer().prepare_switch(plan.buffer_plan, plan.buffer_rings, leased)?;
        let on_bad_file = options.on_bad_file;
        self.set_options(options, plan.order, plan.decodes_per_chunk);
        self.prefetcher.switch(
            switch,
            plan.prefetch_rings,
            plan.ring_of_channel,
            plan.schedule,
            on_bad_file,
        )?;
        self.reschedule()
    }
}
