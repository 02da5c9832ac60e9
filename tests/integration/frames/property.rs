//! Any order, window, region, budget and sequence of seeks gives the values that libnetcdf gives.

use std::path::Path;
use std::task::Poll;

use ncfeed::{Channel, Device, Frames, FramesBuilder, Reader, Series, Shuffle, Span, Window};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::least_budget;
use crate::support::{Folder, Format, PATIENCE, Spec, assert_same, on_both_back_ends, open};

on_both_back_ends!(any_play_gives_the_values_of_libnetcdf);

const NAMES: [&str; 2] = ["a", "b"];
const GRID: [usize; 3] = [4, 5, 6];
const FILL: f32 = -9.0;

/// A variable in its own files, and what is taken of it.
#[derive(Debug, Clone)]
struct Variable {
    /// Each file takes so many steps in turn.
    lengths: Vec<usize>,
    time_axis: usize,
    /// Along time and the grid. `None` is a classic file, or a contiguous variable.
    chunks: Option<[usize; 4]>,
    axes: [(Taken, bool); 3],
    normalised_along: Option<usize>,
}

#[derive(Debug, Clone)]
enum Taken {
    All,
    Range(Index, usize),
    List(Vec<Index>),
}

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
                reader,
                acts,
            }
        },
    )
}

impl Taken {
    fn indices(&self, len: usize) -> Vec<usize> {
        match self {
            Self::All => (0..len).collect(),
            Self::Range(start, stride) => (start.index(len) / 2..len).step_by(*stride).collect(),
            Self::List(list) => list.iter().map(|index| index.index(len)).collect(),
        }
    }

    fn span(&self, len: usize) -> Option<Span> {
        match self {
            Self::All => Some((..).into()),
            Self::Range(start, stride) => Some(Span::from(start.index(len) / 2..).step_by(*stride)),
            Self::List(_) => None,
        }
    }
}

impl Variable {
    /// Writes the files, and gives each step's frame as libnetcdf reads it back.
    fn write(&self, folder: &Path, name: &'static str, steps: usize) -> Vec<Vec<f32>> {
        let mut frames = Vec::new();
        for &len in self.lengths.iter().cycle() {
            let (first, len) = (frames.len(), len.min(steps - frames.len()));
            if len == 0 {
                break;
            }
            let mut spec = Spec::new(&self.with_time(len, GRID))
                .first_hour(first)
                .named(name)
                .with("_FillValue", FILL);
            spec.dimensions =
                self.with_time("time", ["d0", "d1", "d2"]).into_iter().map(String::from).collect();
            (spec.time_axis, spec.unlimited) = (self.time_axis, false);
            spec = match self.chunks {
                Some([depth, grid @ ..]) => spec.deflate(&self.with_time(depth.min(len), grid)),
                None => spec.format([Format::Cdf2, Format::Netcdf4][first % 2]),
            };
            let value = |at: usize| {
                if at % 11 == 3 {
                    FILL
                } else {
                    (first * 120 + at) as f32 + f32::from(name.as_bytes()[0]) / 128.0
                }
            };
            let path = spec.write(
                &folder.join(format!("{name}{first}.nc")),
                &(0..len * 120).map(value).collect::<Vec<_>>(),
            );

            let file = netcdf::open(path).unwrap();
            let read = |step| self.with_time(step..step + 1, GRID.map(|len| 0..len));
            frames.extend((0..len).map(|step| {
                file.variable(name).unwrap().get_values::<f32, _>(read(step)).unwrap()
            }));
        }
        frames
    }

    fn with_time<T>(&self, time: T, grid: [T; 3]) -> Vec<T> {
        let mut all = Vec::from(grid);
        all.insert(self.time_axis, time);
        all
    }

    fn indices(&self, axis: usize) -> Vec<usize> {
        let (taken, is_flipped) = &self.axes[axis];
        let indices = taken.indices(GRID[axis]).into_iter();
        if *is_flipped { indices.rev().collect() } else { indices.collect() }
    }

    fn channel(&self, name: &str) -> Channel {
        let mut channel = Channel::new(name);
        for (axis, (taken, is_flipped)) in self.axes.iter().enumerate() {
            let dimension = format!("d{axis}");
            channel = match taken.span(GRID[axis]) {
                Some(span) => channel.select(&dimension, span),
                None => channel.pick(&dimension, taken.indices(GRID[axis])),
            };
            channel = if *is_flipped { channel.flip(dimension) } else { channel };
        }
        let Some(axis) = self.normalised_along else { return channel };
        let levels = 0..self.indices(axis).len();
        channel.normalise_along(format!("d{axis}"), levels.clone().map(mean), levels.map(std))
    }

    fn region(&self, frame: &[f32]) -> Vec<f32> {
        let [levels, rows, columns] = [0, 1, 2].map(|axis| self.indices(axis));
        let points = (0..levels.len() * rows.len() * columns.len()).map(|at| {
            let at = [
                at / columns.len() / rows.len(),
                at / columns.len() % rows.len(),
                at % columns.len(),
            ];
            match (
                frame[(levels[at[0]] * GRID[1] + rows[at[1]]) * GRID[2] + columns[at[2]]],
                self.normalised_along,
            ) {
                (FILL, _) => f32::NAN,
                (value, None) => value,
                (value, Some(axis)) => ((f64::from(value) - mean(at[axis])) / std(at[axis])) as f32,
            }
        });
        points.collect()
    }
}

fn mean(level: usize) -> f64 {
    100.1 * level as f64
}

fn std(level: usize) -> f64 {
    0.7 + level as f64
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
        builder.memory(least + self.spare_bytes)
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
            all.swap_remove(all.iter().position(|own| own == window).unwrap());
        }
        assert_eq!(order.len(), len);
        order
    }

    fn run(&self, device: &Device) {
        let folder = Folder::new();
        let variables = self.variables.iter().zip(NAMES);
        let files: Vec<_> = variables
            .clone()
            .map(|(own, name)| own.write(folder.path(), name, self.steps))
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
                    let saved = frames.position().to_string();
                    frames = builder.clone().threads(3).build().unwrap();
                    frames.resume(&saved.parse().unwrap()).unwrap();
                }
            }
        }
    }
}

/// What the documentation says comes next.
struct Model {
    order: Vec<Vec<usize>>,
    epoch: u64,
    is_reversed: bool,
    place: Place,
}

#[derive(Clone, Copy)]
enum Place {
    Start,
    Sought(usize),
    Gave(usize),
}

impl Model {
    fn next(
        &mut self,
        looping: bool,
        order_of: impl Fn(u64) -> Vec<Vec<usize>>,
    ) -> Option<Vec<usize>> {
        let last = self.order.len().checked_sub(1)?;
        let [first, end] = if self.is_reversed { [last, 0] } else { [0, last] };
        let at = match self.place {
            Place::Start => first,
            Place::Sought(at) => at,
            Place::Gave(at) if at != end => {
                if self.is_reversed {
                    at - 1
                } else {
                    at + 1
                }
            }
            Place::Gave(_) => {
                self.epoch = looping.then_some(self.epoch + 1)?;
                self.order = order_of(self.epoch);
                first
            }
        };
        self.place = Place::Gave(at);
        Some(self.order[at].clone())
    }

    fn seek(&mut self, step: usize) -> Option<usize> {
        let starts = self.order.iter().map(|window| window[0]).enumerate();
        let (at, found) = starts.min_by_key(|&(_, own)| (own.abs_diff(step), own))?;
        self.place = Place::Sought(at);
        Some(found)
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
