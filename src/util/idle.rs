//! [`IdleCondvar`]: where the threads of a pool wait for work.
//!
//! parking_lot lists waiting threads in a table of the whole process, and the entries lie on those threads'
//! stacks. A forked child inherits the table and reuses the stacks, so its own waits could hang. Idle threads
//! therefore sleep on the standard library's condition variable, which has no such table.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{self, Condvar, PoisonError};
use std::time::Instant;

use parking_lot::MutexGuard;

/// A condition variable that works with a parking_lot mutex, but sleeps outside parking_lot.
#[derive(Default)]
pub(crate) struct IdleCondvar {
    /// A waiter holds this from before it releases the caller's mutex until it sleeps.
    falling_asleep: sync::Mutex<()>,
    woken: Condvar,
    /// At least the number of threads that wait and have not been notified. It saves needless system calls.
    waiters: AtomicUsize,
}

impl IdleCondvar {
    /// Releases the mutex until a notification comes. It may also return without one.
    pub fn wait<T>(&self, guard: &mut MutexGuard<'_, T>) {
        self.sleep(guard, |falling_asleep| drop(self.woken.wait(falling_asleep)));
    }

    /// As [`Self::wait`], but no longer than until `deadline`.
    pub fn wait_until<T>(&self, guard: &mut MutexGuard<'_, T>, deadline: Instant) {
        let timeout = deadline.saturating_duration_since(Instant::now());
        self.sleep(guard, |falling_asleep| drop(self.woken.wait_timeout(falling_asleep, timeout)));
    }

    pub fn notify_one(&self) {
        if self.waiters.fetch_update(SeqCst, SeqCst, |count| count.checked_sub(1)).is_ok() {
            drop(self.falling_asleep.lock());
            self.woken.notify_one();
        }
    }

    pub fn notify_all(&self) {
        if self.waiters.swap(0, SeqCst) > 0 {
            drop(self.falling_asleep.lock());
            self.woken.notify_all();
        }
    }

    fn sleep<T>(&self, guard: &mut MutexGuard<'_, T>, wait: impl FnOnce(sync::MutexGuard<'_, ()>)) {
        let falling_asleep = self.falling_asleep.lock().unwrap_or_else(PoisonError::into_inner);
        // A notifier that sees this count takes `falling_asleep` only after this thread has begun to wait.
        self.waiters.fetch_add(1, SeqCst);
        MutexGuard::unlocked(guard, || wait(falling_asleep));
    }
}
