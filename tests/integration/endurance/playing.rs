//! The calls of a stress run on each thread's own `Frames` or `Batches`.

use std::task::Poll;

use ncfeed::{
    Batch, Batches, Error, Frames, OnBadFile, Position, Result, Shuffle, Window, testing,
};

use super::archive::{STEPS, VARIABLES, check_batch, check_frame};
use super::buffers::any_options;
use super::caller::Caller;
use super::faults;
use crate::support::PATIENCE;

#[derive(Default)]
pub struct Playing {
    player: Option<Player>,
    /// They outlive their player.
    windows: Vec<Window>,
    batch: Option<Batch>,
}

/// It loops.
struct Player {
    kind: Kind,
    /// How many windows an epoch has, if they come in order and none is skipped.
    in_order: Option<usize>,
    skips_bad_files: bool,
    /// The step that must come next, where that is known. No error may move it on.
    due: Option<usize>,
    /// The steps that were sought since the position last moved on, which a poll may give in scrubbing.
    sought: Vec<usize>,
    saved: Option<(Position, Option<usize>)>,
}

#[expect(clippy::large_enum_variant, reason = "a test has few of these")]
enum Kind {
    Frames(Frames),
    Batches(Batches),
}

impl Player {
    fn frames(&self) -> &Frames {
        match &self.kind {
            Kind::Frames(frames) => frames,
            Kind::Batches(batches) => batches.frames(),
        }
    }

    /// Makes step 0 next, whose files are never harmed. Returns false if that cannot be relied on:
    /// step 0 may have been skipped, and shuffled batches cannot seek.
    fn go_to_unharmed_files(&mut self) -> bool {
        match &mut self.kind {
            Kind::Frames(frames) if !self.skips_bad_files => assert_eq!(frames.seek(0).unwrap(), 0),
            Kind::Batches(batches) if self.in_order.is_some() => batches.set_epoch(0).unwrap(),
            _ => return false,
        }
        true
    }

    /// Checks the values of the next window or batch, and returns its first step.
    fn next_checked(&mut self) -> Result<usize> {
        let polled = match &mut self.kind {
            Kind::Frames(frames) => frames.next_for(PATIENCE).map_ok(|window| {
                window.iter().try_for_each(check_frame).map(|()| window[0].step())
            }),
            Kind::Batches(batches) => batches
                .poll_for(PATIENCE)
                .map_ok(|batch| check_batch(&batch).map(|()| batch.steps().next().unwrap()[0])),
        };
        let Poll::Ready(Some(outcome)) = polled else { panic!("a loop hung or ended: {polled:?}") };
        outcome?
    }

    fn gave(&mut self, step: usize) {
        assert_eq!(self.due.unwrap_or(step), step, "a window was lost or repeated");
        let is_reversed = self.frames().is_reversed();
        self.due = self.in_order.map(|all| (step + if is_reversed { all - 1 } else { 1 }) % all);
        self.sought.clear();
    }

    /// Scrubbing gives a window without moving on. It is never that of the first seek, which is cancelled.
    fn gave_in_scrubbing(&self, step: usize) {
        let may_be_given = self.sought.get(1..).is_some_and(|later| later.contains(&step));
        assert!(may_be_given, "{step} was given after seeks to {:?}", self.sought);
    }
}

impl Caller<'_> {
    fn player(&mut self) -> Result<&mut Player> {
        if self.playing.player.is_none() {
            self.playing.player = Some(self.build_player()?);
        }
        Ok(self.playing.player.as_mut().unwrap())
    }

    fn build_player(&mut self) -> Result<Player> {
        let (series, device) = (self.shared.series.lock().clone(), &self.shared.device);
        let (threads, reads, inflate, transfer) = any_options(device, &mut self.random);
        let (window, on_bad_file) = (1 + self.random.below(2), *self.random.one_of(OnBadFile::ALL));
        let shuffle = self.is_one_in(3).then(|| *self.random.one_of(Shuffle::ALL));
        let mut options = Frames::builder(&series).variables(VARIABLES).device(device.clone());
        options = options.threads(threads).reads(reads).inflate(inflate).transfer(transfer);
        options = options.window(window).on_bad_file(on_bad_file).looping(true);
        options = options.reuse_between_epochs(self.is_one_in(4));
        if let Some(shuffle) = shuffle {
            options = options.shuffle(shuffle, 7);
        }
        if self.is_one_in(3) {
            options = options.cache(&self.shared.cache);
        }
        let options = testing::steer_frames(options, faults::before_a_read);

        // Mostly a ring that holds a few steps only.
        let (mut budget, batch) = (1 << [1, 1, 1, 24][self.random.below(4)], self.random.below(8));
        let kind = loop {
            let built = match batch {
                1..4 => options.clone().memory(budget).batches(batch).map(Kind::Batches),
                _ => options.clone().memory(budget).build().map(Kind::Frames),
            };
            match built {
                Err(Error::OverBudget { needed, .. }) => {
                    budget = needed as usize + self.random.below(30_000);
                }
                built => break built?,
            }
        };
        let is_in_order = shuffle.is_none() && on_bad_file == OnBadFile::Stop;
        let in_order = is_in_order.then_some(STEPS + 1 - window);
        let skips_bad_files = on_bad_file == OnBadFile::Skip;
        Ok(Player {
            kind,
            in_order,
            skips_bad_files,
            due: in_order.map(|_| 0),
            sought: Vec::new(),
            saved: None,
        })
    }

    pub fn next(&mut self) -> Result<()> {
        let (time, keeps) = (self.is_one_in(3).then(|| self.short_time()), self.is_one_in(6));
        let player = self.player()?;
        match &mut player.kind {
            Kind::Frames(frames) => {
                let position = frames.current_position();
                let polled = time.map(|time| frames.poll_for(time));
                let Poll::Ready(Some(window)) = polled.unwrap_or_else(|| frames.next().into())
                else {
                    return Ok(());
                };
                let window = window?;
                if time.is_some() && frames.current_position() == position {
                    player.gave_in_scrubbing(window[0].step());
                    self.count("scrubbed windows");
                } else {
                    player.gave(window[0].step());
                }
                window.iter().try_for_each(check_frame)?;
                self.count("right windows");
                let name = self.random.one_of(&VARIABLES);
                self.start_late_read(&window[0].field(name)?, window[0].step())?;
                self.playing.windows.extend(keeps.then_some(window));
            }
            Kind::Batches(batches) => {
                let polled = time.map(|time| batches.poll_for(time));
                let Poll::Ready(Some(batch)) = polled.unwrap_or_else(|| batches.next().into())
                else {
                    return Ok(());
                };
                let batch = batch?;
                batch.steps().for_each(|steps| player.gave(steps[0]));
                check_batch(&batch)?;
                self.count("right batches");
                self.playing.batch = keeps.then_some(batch).or(self.playing.batch.take());
            }
        }
        Ok(())
    }

    pub fn seek(&mut self) -> Result<()> {
        let step = self.random.below(STEPS);
        let player = self.player()?;
        let Kind::Frames(frames) = &mut player.kind else { return Ok(()) };
        match frames.seek(step) {
            Err(Error::InvalidArgument(_)) if !frames.skipped().is_empty() => {}
            found => {
                let found = found?;
                player.due = player.in_order.and(Some(found));
                player.sought.push(found);
            }
        }
        assert!(player.in_order.is_none_or(|all| player.due == Some(step.min(all - 1))));
        Ok(())
    }

    pub fn turn(&mut self) -> Result<()> {
        let player = self.player()?;
        let Kind::Frames(frames) = &mut player.kind else { return Ok(()) };
        player.due = None;
        frames.set_reverse(!frames.is_reversed())
    }

    pub fn set_epoch(&mut self) -> Result<()> {
        let epoch = self.random.below(9) as u64;
        let player = self.player()?;
        let is_reversed = player.frames().is_reversed();
        player.due = player.in_order.map(|all| if is_reversed { all - 1 } else { 0 });
        match &mut player.kind {
            Kind::Frames(frames) => frames.set_epoch(epoch),
            Kind::Batches(batches) => batches.set_epoch(epoch),
        }
    }

    /// Saves the position, or goes back to the one that was saved.
    pub fn resume(&mut self) -> Result<()> {
        let player = self.player()?;
        let Some((position, due)) = player.saved.take() else {
            player.saved = Some((player.frames().current_position(), player.due));
            return Ok(());
        };
        player.due = due;
        match &mut player.kind {
            Kind::Frames(frames) => frames.resume(&position),
            Kind::Batches(batches) => batches.resume(&position),
        }
    }

    /// Whatever was loaded meanwhile, they still have their data.
    pub fn drop_given(&mut self) -> Result<()> {
        let (windows, batch) =
            (std::mem::take(&mut self.playing.windows), self.playing.batch.take());
        windows.iter().flat_map(|window| window.iter()).try_for_each(check_frame)?;
        batch.map_or(Ok(()), |batch| check_batch(&batch))
    }

    pub fn drop_frames(&mut self) -> Result<()> {
        self.playing.player = None;
        Ok(())
    }

    /// With the faults gone, every kind of player gives right data again.
    pub fn assert_plays_again(&mut self) {
        self.drop_given().unwrap();
        let Some(player) = &mut self.playing.player else { return };
        if player.go_to_unharmed_files() {
            // An error is at worst one that prefetching has met, and is given once.
            let first_step = player.next_checked().or_else(|_| player.next_checked());
            assert_eq!(first_step.unwrap(), 0);
        } else {
            // Each load that prefetching started may give an error, and harmed files stay so.
            let is_lasting = |error: &Error| {
                let lasting = ["a missing file", "a changed file", "a short file", "nothing left"];
                faults::explain(error).is_some_and(|kind| lasting.contains(&kind))
            };
            let max_loads = 2 * VARIABLES.len() * STEPS;
            let outcomes = (0..=max_loads).map(|_| player.next_checked());
            let errors: Vec<Error> =
                outcomes.map_while(Result::err).take_while(|error| !is_lasting(error)).collect();
            assert!(errors.len() <= max_loads, "{:?}", errors.last());
        }
        self.count("recovered players");
    }
}
