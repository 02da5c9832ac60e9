//! A list that is sorted by load number, so that the load that was requested first is served first.
//!
//! `Frames` requests blocks in the order in which it needs them.

use std::collections::VecDeque;

/// Items of one load stay in the order in which they were pushed.
pub(super) struct ByLoad<T>(VecDeque<(u64, T)>);

impl<T> Default for ByLoad<T> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<T> ByLoad<T> {
    pub fn push(&mut self, load_number: u64, item: T) {
        let position = self.0.partition_point(|&(other, _)| other <= load_number);
        self.0.insert(position, (load_number, item));
    }

    pub fn pop(&mut self) -> Option<T> {
        self.0.pop_front().map(|(_, item)| item)
    }

    pub fn first(&self) -> Option<&T> {
        self.iter().next()
    }

    /// The number of the first item's load, or `u64::MAX` if there is no item.
    pub fn first_load(&self) -> u64 {
        self.0.front().map_or(u64::MAX, |&(load_number, _)| load_number)
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|(_, item)| item)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
