//! Any order, window, region, budget, transfer, cache and sequence of seeks gives the values that
//! libnetcdf gives.

mod model;
mod variable;

use std::task::Poll;

use ncfeed::{Cache, Device, Frames, FramesBuilder, Reader, Series, Shuffle, Transfer, Window};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};

use self::model::{Model, Place};
use self::variable::{Taken, Variable};
use super::least_budget;
use crate::support::{Folder, PATIENCE, assert_same, on_both_back_ends, open};

on_both_back_ends!(any_play_gives_the_values_of_libnetcdf);

const NAMES: [&str; 2] = ["a", "b"];
#[derive(Debug, Clone)]
enum Act {
    Next(usize),
    Poll,
    Seek(Index),
    Turn,
    SetEpoch(u64),
    /// Save the position, and resume it in new frames.
    Restart,
}

#[derive(Debug, Clone)]
struct Case {
    steps: usize,
    variables: Vec<Variable>,
    chosen: Taken,
    /// Frames, spacing and hop.
    window: (usize, usize, usize),
    shuffle: Option<Shuffle>,
    shard: (Index, usize),
    /// Reversed, looping, reusing between epochs, and holding the last window.
    flags: [bool; 4],
    spare_bytes: usize,
    cache_bytes: Option<usize>,
    transfer: Transfer,
    reader: Reader,
    acts: Vec<Act>,
}

fn taken(longest: usize) -> impl Strategy<Value = Taken> {
    prop_oneof![
        3 => Just(Taken::All),
        2 => (any::<Index>(), 1..4usize).prop_map(|(start, stride)| Taken::Range(start, stride)),
        2 => prop::collection::vec(any::<Index>(), 1..longest).prop_map(Taken::List),
    ]
}

fn cases() -> impl Strategy<Value = Case> {
    let axis = || (taken(6), prop::bool::weighted(0.3));
    let variable = (
        prop::collection::vec(1..14usize, 1..4),
        select(&[0, 0, 0, 1, 3][..]),
        prop::option::weighted(0.8, [1..8usize, 1..5, 1..6, 1..7]),
        [axis(), axis(), axis()],
        prop::option::weighted(0.4, 0..3usize),
    );
    let variable = variable.prop_map(|(lengths, time_axis, chunks, axes, normalised_along)| {
        Variable { lengths, time_axis, chunks, axes, normalised_along }
    });
    let act = prop_oneof![
        6 => (1..12usize).prop_map(Act::Next),
        1 => Just(Act::Poll),
        4 => any::<Index>().prop_map(Act::Seek),
        2 => Just(Act::Turn),
        1 => (0..3u64).prop_map(Act::SetEpoch),
        1 => Just(Act::Restart),
    ];
    let parts = (
        (8..40usize, prop::collection::vec(variable, 1..3), taken(30)),
        (select(&[1, 1, 2, 3, 4][..]), select(&[1, 1, 2, 3][..]), select(&[1, 1, 1, 3][..])),
        (
            select(&[None, None, Some(Shuffle::Exact), Some(Shuffle::Blocks)][..]),
            (any::<Index>(), select(&[1, 1, 1, 2, 3][..])),
        ),
        (any::<[bool; 4]>(), prop_oneof![Just(0), 0..4000usize, 0..40_000usize, 0..400_000usize]),
        (prop::option::of(prop_oneof![0..4000usize, 0..40_000usize]), select(Transfer::ALL)),
        (
            select(&[Reader::Direct, Reader::Direct, Reader::Library][..]),
            prop::collection::vec(act, 1..20),
        ),
    );
    parts.prop_map(
        |(
            (steps, variables, chosen),
            window,
            (shuffle, shard),
            (flags, spare_bytes),
            (cache_bytes, transfer),
            (reader, acts),
        )| {
            Case {
                steps,
                variables,
                chosen,
                window,
                shuffle,
                shard,
                flags,
                spare_bytes,
                cache_bytes,
                transfer,
                reader,
                acts,
            }
        },
    )
}

impl Case {
    fn builder(&self, series: &Series, device: &Device) -> FramesBuilder {
        let channels =
            self.variables.iter().zip(NAMES).map(|(variable, name)| variable.channel(name));
        let (window, spacing, hop) = self.window;
        let builder = Frames::builder(series).variables(channels).device(device.clone()).threads(2);
        let builder = match self.chosen.span(self.steps) {
            Some(span) => builder.steps(span),
            None => builder.step_list(self.chosen.indices(self.steps)),
        };
        let builder =
            self.shuffle.into_iter().fold(builder, |builder, shuffle| builder.shuffle(shuffle, 5));
        let builder = builder
            .window(window)
            .spacing(spacing)
            .hop(hop)
            .shard(self.shard.0.index(self.shard.1), self.shard.1);
        let builder = builder
            .reverse(self.flags[0])
            .looping(self.flags[1])
            .reuse_between_epochs(self.flags[2]);
        let least = least_budget(|budget| builder.clone().memory(budget).build());
        let cache = self.cache_bytes.map(|bytes| Cache::new(device, bytes));
        let builder = cache.iter().fold(builder, FramesBuilder::cache);
        builder.memory(least + self.spare_bytes).transfer(self.transfer)
    }

    /// The steps of each window of an epoch. A shuffle is taken from a plain pass on one thread.
    fn order(&self, builder: &FramesBuilder, epoch: u64) -> Vec<Vec<usize>> {
        let ((window, spacing, hop), (rank, world)) = (self.window, self.shard);
        let chosen = self.chosen.indices(self.steps);
        let spans = chosen.windows((window - 1) * spacing + 1).step_by(hop);
        let mut all: Vec<Vec<usize>> =
            spans.map(|span| span.iter().copied().step_by(spacing).collect()).collect();
        let len = all.len() / world;
        if self.shuffle.is_none() {
            return all[rank.index(world) * len..][..len].into();
        }
        let mut plain = builder.clone().reverse(false).looping(false).threads(1).build().unwrap();
        plain.set_epoch(epoch).unwrap();
        let order: Vec<Vec<usize>> = plain
            .map(|window| window.unwrap().iter().map(|frame| frame.step()).collect())
            .collect();
        for window in &order {
            all.swap_remove(all.iter().position(|other| other == window).unwrap());
        }
        assert_eq!(order.len(), len);
        order
    }

    fn run(&self, device: &Device) {
        let folder = Folder::new();
        let variables = self.variables.iter().zip(NAMES);
        let files: Vec<_> = variables
            .clone()
            .map(|(variable, name)| variable.write(folder.path(), name, self.steps))
            .collect();
        let check = |window: &Window, steps: &[usize]| {
            assert_eq!(window.iter().map(|frame| frame.step()).collect::<Vec<_>>(), steps);
            for frame in window.iter() {
                assert_eq!(
                    frame.time().unwrap().time_of_day().as_secs(),
                    frame.step() as u64 % 24 * 3600
                );
                for ((variable, name), file) in variables.clone().zip(&files) {
                    assert_same(
                        &frame.field(name).unwrap().to_vec().unwrap(),
                        &variable.region(&file[frame.step()]),
                    );
                }
            }
        };
        let builder = self.builder(&open(folder.path(), self.reader).unwrap(), device);
        let mut frames = builder.clone().build().unwrap();
        let mut model = Model {
            order: self.order(&builder, 0),
            epoch: 0,
            is_reversed: self.flags[0],
            place: Place::Start,
        };
        let mut held: Option<(Window, Vec<usize>)> = None;
        for act in &self.acts {
            match *act {
                Act::Next(count) => {
                    for turn in 0..count {
                        let expected =
                            model.next(self.flags[1], |epoch| self.order(&builder, epoch));
                        let polled = if turn % 2 == 0 {
                            Poll::Ready(frames.next())
                        } else {
                            frames.poll_for(PATIENCE)
                        };
                        let Poll::Ready(found) = polled else { panic!("no window came") };
                        assert_eq!(found.is_some(), expected.is_some());
                        if let Some((window, steps)) = found.map(Result::unwrap).zip(expected) {
                            check(&window, &steps);
                            assert_eq!(window.epoch(), model.epoch);
                            held.take().inspect(|(window, steps)| check(window, steps));
                            held = self.flags[3].then_some((window, steps));
                        }
                    }
                }
                Act::Poll => {
                    if let Poll::Ready(Some(window)) = frames.poll() {
                        check(
                            &window.unwrap(),
                            &model
                                .next(self.flags[1], |epoch| self.order(&builder, epoch))
                                .unwrap(),
                        );
                    }
                }
                Act::Seek(step) => assert_eq!(
                    frames.seek(step.index(self.steps)).ok(),
                    model.seek(step.index(self.steps))
                ),
                Act::Turn => {
                    model.is_reversed = !model.is_reversed;
                    frames.set_reverse(model.is_reversed).unwrap();
                }
                Act::SetEpoch(epoch) => {
                    model = Model {
                        order: self.order(&builder, epoch),
                        epoch,
                        place: Place::Start,
                        ..model
                    };
                    frames.set_epoch(epoch).unwrap();
                }
                // A position does not tell a seek from the window before it, which a turn could.
                Act::Restart if matches!(model.place, Place::Sought(_)) => {}
                Act::Restart => {
                    let saved = frames.current_position().to_string();
                    frames = builder.clone().threads(3).build().unwrap();
                    frames.resume(&saved.parse().unwrap()).unwrap();
                }
            }
        }
    }
}

fn any_play_gives_the_values_of_libnetcdf(device: Device) {
    let count = std::env::var("PROPTEST_CASES").map_or(300, |count| count.parse().unwrap());
    let config = Config {
        cases: count,
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        max_shrink_iters: 300,
        ..Config::default()
    };
    let run = |case: Case| {
        case.run(&device);
        Ok(())
    };
    TestRunner::new(config).run(&cases(), run).unwrap();
}
