//! Ordinary memory for fetched chunks. It is reused, because fresh pages cost more than the read itself.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;

use crate::Result;
use crate::util::bytes::grow;

pub(super) struct BufferPool {
    idle: Mutex<Idle>,
    max_idle_bytes: usize,
    /// Idle buffers are freed before a new one takes all buffers together over this.
    max_bytes: usize,
    taken: AtomicUsize,
}

#[derive(Default)]
struct Idle {
    /// In the order in which they came back.
    buffers: VecDeque<Vec<u8>>,
    bytes: usize,
    /// The bytes of the buffers that are in use.
    taken_bytes: usize,
}

/// Memory that a fetch thread reads into. It returns to its pool when dropped.
pub(in crate::load) struct ReadBuffer {
    bytes: Vec<u8>,
    pool: Arc<BufferPool>,
}

impl BufferPool {
    /// `max_read_bytes` is the most that callers ask for at one time.
    pub fn new(max_idle_bytes: usize, max_read_bytes: usize) -> Arc<Self> {
        let max_bytes = with_margin(max_read_bytes);
        Arc::new(Self { idle: Mutex::default(), max_idle_bytes, max_bytes, taken: 0.into() })
    }

    /// A buffer of at least `len` bytes, and at most twice that.
    pub fn take(self: &Arc<Self>, len: usize) -> Result<ReadBuffer> {
        let mut idle = self.idle.lock();
        let mut bytes = idle.take(len).unwrap_or_default();
        let buffer_len = if bytes.len() < len { with_margin(len) } else { bytes.len() };
        idle.taken_bytes += buffer_len;
        if bytes.len() < len {
            let room = self.max_bytes.saturating_sub(idle.taken_bytes);
            idle.shrink_to(room, 0);
        }
        drop(idle);
        grow(&mut bytes, buffer_len).inspect_err(|_| self.idle.lock().taken_bytes -= buffer_len)?;
        self.taken.fetch_add(1, Ordering::Relaxed);
        Ok(ReadBuffer { bytes, pool: Arc::clone(self) })
    }

    /// How many buffers are in use.
    pub fn taken(&self) -> usize {
        self.taken.load(Ordering::Relaxed)
    }
}

/// Chunks compress unevenly, so the margin lets the next read fit too.
fn with_margin(len: usize) -> usize {
    len.saturating_add(len / 4)
}

impl Idle {
    /// Frees the oldest buffers until the rest fit `max_bytes`, or `min_buffers` are left.
    fn shrink_to(&mut self, max_bytes: usize, min_buffers: usize) {
        while self.bytes > max_bytes && self.buffers.len() > min_buffers {
            self.bytes -= self.buffers.pop_front().map_or(0, |oldest| oldest.len());
        }
    }

    /// Prefers the buffer that came back last, which is the likeliest to be in a CPU cache.
    fn take(&mut self, len: usize) -> Option<Vec<u8>> {
        let suits = |buffer: &Vec<u8>| (len..=len.saturating_mul(2)).contains(&buffer.len());
        let buffer = self.buffers.remove(self.buffers.iter().rposition(suits)?)?;
        self.bytes -= buffer.len();
        Some(buffer)
    }
}

impl ReadBuffer {
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.bytes
    }
}

impl Drop for ReadBuffer {
    fn drop(&mut self) {
        self.pool.taken.fetch_sub(1, Ordering::Relaxed);
        let mut idle = self.pool.idle.lock();
        idle.taken_bytes -= self.bytes.len();
        idle.bytes += self.bytes.len();
        idle.buffers.push_back(std::mem::take(&mut self.bytes));
        // The newest buffer always stays, however large it is.
        idle.shrink_to(self.pool.max_idle_bytes, 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buffer_is_reused_for_a_read_of_about_its_size() {
        let pool = BufferPool::new(1000, 1000);
        pool.take(400).unwrap().bytes_mut().fill(7);
        let first_byte = |len| pool.take(len).unwrap().bytes()[0];
        assert_eq!([500, 250, 249].map(first_byte), [7, 7, 0]);
    }

    #[test]
    fn idle_buffers_stay_within_their_limit() {
        let pool = BufferPool::new(1000, 2000);
        let buffers = [400; 5].map(|len| pool.take(len).unwrap());
        assert_eq!(pool.taken(), 5);
        drop(buffers);
        assert_eq!((pool.taken(), pool.idle.lock().bytes), (0, 1000));
    }

    #[test]
    fn idle_buffers_make_room_for_a_new_one() {
        let pool = BufferPool::new(1000, 1000);
        drop([400; 2].map(|len| pool.take(len).unwrap()));
        let _larger = pool.take(600).unwrap();
        assert_eq!(pool.idle.lock().bytes, 500);
    }
}
