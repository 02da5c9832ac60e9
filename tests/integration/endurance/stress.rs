//! Many threads make random calls against injected faults. Every call must end, with the right data or
//! with an error that a fault explains.
//!
//! `NCFEED_OPERATIONS` sets the length of the run. `NCFEED_SEED` decides the calls and which faults are
//! armed, but not how the threads interleave.

use std::collections::BTreeMap;
use std::sync::{Arc, Barrier};
use std::time::{Duration, Instant};

use ncfeed::testing::FaultInjectingBackend;
use ncfeed::{Device, Reader};
use parking_lot::Mutex;

use super::archive::Archive;
use super::caller::{Caller, Shared, Tally};
use super::faults::{self, Fault, PLANTED_PANIC};
use super::{alone, assert_settles, buffers, setting};
use crate::support::{PATIENCE, Random, on_both_back_ends};

on_both_back_ends!(every_call_ends_with_the_right_data_or_an_error);

const THREADS: usize = 6;
/// Of each thread. A round has its own device, files, options and faults.
const CALLS_IN_A_ROUND: usize = 250;

/// What each thread is doing, and since when. The last is the test's own.
type Doing = [Mutex<(&'static str, Instant)>; THREADS + 1];

fn every_call_ends_with_the_right_data_or_an_error(device: Device) {
    alone(module_path!(), "every_call_ends_with_the_right_data_or_an_error", device, run);
}

fn run(device: Device) {
    let (seed, operations) = (setting("NCFEED_SEED", 1), setting("NCFEED_OPERATIONS", 33_000));
    let (archive, mut tally, story) = (Archive::write(), Tally::new(), Arc::<Mutex<_>>::default());
    let doing = Arc::new([(); THREADS + 1].map(|()| Mutex::new(("starting", Instant::now()))));
    fail_on_any_panic(Arc::clone(&story));
    fail_on_any_hang(Arc::clone(&doing));

    for round in 0..operations.div_ceil(THREADS * CALLS_IN_A_ROUND) {
        let mut random = Random((seed as u64) << 32 | round as u64);
        let reader = if round % 5 == 4 { Reader::Library } else { Reader::Auto };
        let backend = FaultInjectingBackend::wrapping(&device).failing(faults::of_the_device);
        let (gauge, shared) =
            (backend.gauge(), Shared::new(&archive, reader, backend.open(), &mut random));
        let armed = faults::arm(round, &mut random);
        *story.lock() = format!("seed {seed}, round {round}, reader {reader}, {armed:?}");
        for (what, count) in play_round(&shared, &doing, &mut random).into_iter().flatten() {
            *tally.entry(what).or_default() += count;
        }
        *doing[THREADS].lock() = ("the end of a round", Instant::now());
        if !faults::is_possible(&[Fault::BrokenStream]) {
            buffers::assert_recovered(&shared.buffer.lock());
        }
        drop(shared);
        assert_settles(gauge, [0, 0]);
    }
    report(&tally);
}

fn play_round(shared: &Shared<'_>, doing: &Doing, random: &mut Random) -> Vec<Tally> {
    let calm = &Barrier::new(THREADS);
    let play = move |at: usize, mut caller: Caller<'_>| {
        let note = |what| *doing[at].lock() = (what, Instant::now());
        (0..CALLS_IN_A_ROUND).for_each(|_| caller.act(note));
        note("waiting for the others");
        calm.wait();
        faults::disarm();
        note("recovering");
        caller.finish()
    };
    std::thread::scope(|scope| {
        let start = |at| {
            let seed = random.below(usize::MAX) as u64;
            scope.spawn(move || play(at, Caller::new(shared, Random(seed))))
        };
        let threads: Vec<_> = (0..THREADS).map(start).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

/// The engine turns panics into errors, which could hide one.
fn fail_on_any_panic(story: Arc<Mutex<String>>) {
    let print = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if panic.payload().downcast_ref() != Some(&PLANTED_PANIC) {
            print(panic);
            eprintln!("in {}", story.lock());
            std::process::abort();
        }
    }));
}

fn fail_on_any_hang(doing: Arc<Doing>) {
    std::thread::spawn(move || {
        loop {
            std::thread::sleep(Duration::from_secs(1));
            let all =
                doing.each_ref().map(|own| *own.lock()).map(|(what, at)| (what, at.elapsed()));
            // One thread that hangs soon stops all, at the end of the round.
            assert!(all.iter().any(|(_, time)| *time < 2 * PATIENCE), "a call hangs: {all:?}");
        }
    });
}

/// A run in which nothing was delivered, or a fault never struck, would prove nothing.
fn report(tally: &BTreeMap<&str, usize>) {
    println!("{tally:#?}\nfaults: {:?}", faults::counts());
    assert!(faults::counts().iter().all(|(_, count)| *count > 0));
    let count = |what| tally.get(what).copied().unwrap_or(0);
    for what in ["right handles", "right windows", "right batches", "right late reads"] {
        assert!(count(what) > count("calls") / 200, "too few {what}");
    }
}
