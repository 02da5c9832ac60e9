//! A model check of the slot protocol: explores every interleaving of two callers, the IO worker,
//! loads and kernels on a small ring.
//!
//! The slots are the real [`Slot`]s. Everything around them is a model, which independently records
//! what each slot's memory holds and who reads it, and panics when a rule is broken.

mod model;

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::mem::discriminant;

use self::model::{Bounds, Model};
use super::{Event, LoadState, Slot, Waiter};
use crate::Error;

/// Visits every reachable state. Returns the number of states, and the kinds of answer that callers
/// got.
fn explore(bounds: Bounds) -> (usize, HashSet<&'static str>) {
    let mut visited = HashSet::new();
    let mut answers = HashSet::new();
    let mut frontier = vec![Model::new(bounds)];
    while let Some(model) = frontier.pop() {
        for next in model.successors(&mut answers) {
            // Only hashes are stored. With ten million states, one run in 400,000 has a collision.
            let mut hasher = DefaultHasher::new();
            next.hash(&mut hasher);
            if visited.insert(hasher.finish()) {
                frontier.push(next);
            }
        }
    }
    (visited.len(), answers)
}

fn assert_sound(bounds: Bounds) {
    let (states, answers) = explore(bounds);
    println!("{bounds:?}: {states} states");
    let expected = ["a handle", "not yet", "empty", "leased", "superseded", "cancelled", "failed"];
    assert_eq!(answers, expected.into(), "the bounds are too tight to reach every answer");
}

const ONE_SLOT: Bounds =
    Bounds { slots: 1, loads: 2, waits: 2, cancels: 1, ignores_release_events: false };

#[test]
fn no_interleaving_of_one_slot_breaks_a_rule() {
    assert_sound(ONE_SLOT);
}

#[test]
#[ignore = "takes minutes"]
fn no_interleaving_of_longer_runs_or_two_slots_breaks_a_rule() {
    assert_sound(Bounds { loads: 3, waits: 3, ..ONE_SLOT });
    assert_sound(Bounds { slots: 2, ..ONE_SLOT });
}

#[test]
#[should_panic(expected = "a load writes under a kernel")]
fn the_check_finds_a_worker_that_ignores_release_events() {
    explore(Bounds { ignores_release_events: true, ..ONE_SLOT });
}

// These hashes leave out a load's steps, which follow from its number, and the contents of errors,
// which are the same for each kind.

impl<R: Hash> Hash for Slot<R> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        let Self { number, newest_load, activity, leases, waiters } = self;
        let newest_load = newest_load.as_ref().map(|(load, state)| match state {
            LoadState::Failed(error) => (load, discriminant(state), Some(discriminant(error))),
            _ => (load, discriminant(state), None),
        });
        (number, newest_load, activity, leases, waiters).hash(hasher);
    }
}

impl<R: Hash> Hash for Waiter<R> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        let Self { load, wait_mode, reply } = self;
        (load, wait_mode, reply).hash(hasher);
    }
}

impl<R: Hash> Hash for Event<R> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        discriminant(self).hash(hasher);
        match self {
            Self::Load(load, _) | Self::Cancel(load) => load.hash(hasher),
            Self::Wait(waiter) => waiter.hash(hasher),
            Self::LoadEnded(outcome) => {
                outcome.as_ref().err().map(discriminant::<Error>).hash(hasher)
            }
            Self::LeaseEnded | Self::Released => {}
        }
    }
}
