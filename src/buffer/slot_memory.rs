//! Gives each slot of a layout its memory, and reuses that of an earlier layout where it can.

use std::sync::Arc;

use super::layout::{BufferLayout, Ring};
use crate::Result;
use crate::device::Memory;

#[derive(Default)]
pub(super) struct SlotMemory {
    /// By slot number. Each may be larger than its slot.
    pub slots: Vec<Arc<Memory>>,
    /// Memory that earlier layouts had, which is kept for later ones.
    spares: Vec<Arc<Memory>>,
}

impl SlotMemory {
    /// The memory for `layout`. A slot keeps its own, or takes a spare, or gets a new allocation.
    ///
    /// Beyond what the slots need, it keeps only what fits `max_bytes`, and the memory of `leased_slots`.
    pub fn reused_for(
        &self,
        layout: &BufferLayout,
        leased_slots: &[usize],
        max_bytes: usize,
    ) -> Result<Self> {
        let needed_bytes = layout.rings.iter().map(Ring::bytes).fold(0, usize::saturating_add);
        let mut free_bytes = max_bytes.saturating_sub(needed_bytes);
        // Whether memory holds so many bytes, and the budget allows its excess.
        let mut claim = |memory: &Memory, bytes: usize| {
            let excess = memory.len().checked_sub(bytes);
            let rest = excess.and_then(|excess| free_bytes.checked_sub(excess));
            rest.map(|rest| free_bytes = rest).is_some()
        };
        // No handle and no cancelled load has these any more.
        let mut idle: Vec<_> =
            self.spares.iter().filter(|spare| Arc::strong_count(spare) == 1).collect();
        let own = |slot: usize| self.slots.get(slot).filter(|_| !leased_slots.contains(&slot));

        let mut slots = Vec::new();
        for (slot, ring) in layout.slots().enumerate() {
            let reused = own(slot).filter(|memory| claim(memory, ring.slot_bytes)).or_else(|| {
                let found = idle.iter().position(|spare| claim(spare, ring.slot_bytes));
                found.map(|position| idle.swap_remove(position))
            });
            slots.push(match reused {
                Some(memory) => Arc::clone(memory),
                None => Arc::new(Memory::new(&layout.device, ring.slot_bytes)?),
            });
        }
        // Memory that is too small for every slot would pile up while a followed file grows.
        let least_bytes = layout.rings.iter().map(|ring| ring.slot_bytes).min().unwrap_or(0);
        let unused = (slots.len()..self.slots.len()).filter_map(own).chain(idle);
        let kept = unused.filter(|memory| memory.len() >= least_bytes && claim(memory, 0));
        let leased = leased_slots.iter().map(|&slot| &self.slots[slot]);
        Ok(Self { spares: kept.chain(leased).cloned().collect(), slots })
    }

    pub fn bytes(&self) -> usize {
        self.slots.iter().chain(&self.spares).map(|memory| memory.len()).sum()
    }
}
