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
    taken: AtomicUsize,
}

#[derive(Default)]
struct Idle {
    /// In the order in which they came back.
    buffers: VecDeque<Vec<u8>>,
    bytes: usize,
}

/// Memory that a fetch thread reads into. It returns to its pool when dropped.
pub(in crate::load) struct ReadBuffer {
    bytes: Vec<u8>,
    pool: Arc<BufferPool>,
}

impl BufferPool {
    pub fn new(max_idle_bytes: usize) -> Arc<Self> {
        Arc::new(Self { idle: Mutex::default(), max_idle_bytes, taken: 0.into() })
    }

    /// A buffer of at least `len` bytes, and at most twice that.
    pub fn take(self: &Arc<Self>, len: usize) -> Result<ReadBuffer> {
        let mut bytes = self.idle.lock().take(len).unwrap_or_default();
        if bytes.len() < len {
            // Chunks compress unevenly, so the margin lets the next read fit too.
            grow(&mut bytes, len.saturating_add(len / 4))?;
        }
        self.taken.fetch_add(1, Ordering::Relaxed);
        Ok(ReadBuffer { bytes, pool: Arc::clone(self) })
    }

    /// How many buffers are in use.
    pub fn taken(&self) -> usize {
        self.taken.load(Ordering::Relaxed)
    }
}

impl Idle {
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
        idle.bytes += self.bytes.len();
        idle.buffers.push_back(std::mem::take(&mut self.bytes));
        // The newest buffer always stays, however large it is.
        while idle.bytes > self.pool.max_idle_bytes && idle.buffers.len() > 1 {
            idle.bytes -= idle.buffers.pop_front().map_or(0, |oldest| oldest.len());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buffer_is_reused_for_a_read_of_about_its_size() {
        let pool = BufferPool::new(1000);
        pool.take(400).unwrap().bytes_mut().fill(7);
        let first_byte = |len| pool.take(len).unwrap().bytes()[0];
        assert_eq!([500, 250, 249].map(first_byte), [7, 7, 0]);
    }

    #[test]
    fn idle_buffers_stay_within_their_limit() {
        let pool = BufferPool::new(1000);
        let buffers = [400; 5].map(|len| pool.take(len).unwrap());
        assert_eq!(pool.taken(), 5);
        drop(buffers);
        assert_eq!((pool.taken(), pool.idle.lock().bytes), (0, 1000));
    }
}
