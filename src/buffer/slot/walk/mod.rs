//! Walks every interleaving of a small ring: two callers, the worker, readers and kernels.
//!
//! The slots are the real ones. All around them is a model, which keeps its own account of what the
//! memory holds and who reads it, and panics where a rule is broken.

mod ring;

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::mem::discriminant;

use self::ring::{Bounds, Ring};
use super::{Event, Slot, State, Waiter};
use crate::Error;

/// Returns the number of states, and the kinds of answer that callers got.
fn walk(bounds: Bounds) -> (usize, HashSet<&'static str>) {
    let (mut seen, mut answers) = (HashSet::new(), HashSet::new());
    let mut open = vec![Ring::new(bounds)];
    while let Some(ring) = open.pop() {
        for next in ring.successors(&mut answers) {
            // Of ten million states, two share a hash in one walk of 400,000.
            let mut hasher = DefaultHasher::new();
            next.hash(&mut hasher);
            if seen.insert(hasher.finish()) {
                open.push(next);
            }
        }
    }
    (seen.len(), answers)
}

fn assert_sound(bounds: Bounds) {
    let (states, answers) = walk(bounds);
    println!("{bounds:?}: {states} states");
    let all = ["a handle", "not yet", "empty", "leased", "superseded", "cancelled", "failed"];
    assert_eq!(answers, all.into(), "the bounds are too tight to reach every answer");
}

const ONE_SLOT: Bounds = Bounds { slots: 1, loads: 2, waits: 2, cancels: 1, is_careless: false };

#[test]
fn no_interleaving_of_one_slot_breaks_a_rule() {
    assert_sound(ONE_SLOT);
}

#[test]
#[ignore = "takes minutes"]
fn nor_does_one_of_longer_runs_or_of_two_slots() {
    assert_sound(Bounds { loads: 3, waits: 3, ..ONE_SLOT });
    assert_sound(Bounds { slots: 2, ..ONE_SLOT });
}

#[test]
#[should_panic(expected = "a load writes under a kernel")]
fn the_walk_finds_a_worker_that_ignores_release_events() {
    walk(Bounds { is_careless: true, ..ONE_SLOT });
}

// A load's steps follow from its number, and no two errors of one kind differ.

impl<R: Hash> Hash for Slot<R> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        let Self { number, newest, activity, leases, waiters } = self;
        let newest = newest.as_ref().map(|(load, state)| match state {
            State::Failed(error) => (load, discriminant(state), Some(discriminant(error))),
            _ => (load, discriminant(state), None),
        });
        (number, newest, activity, leases, waiters).hash(hasher);
    }
}

impl<R: Hash> Hash for Waiter<R> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        let Self { load, patience, reply } = self;
        (load, patience, reply).hash(hasher);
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
