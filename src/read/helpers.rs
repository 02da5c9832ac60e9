//! Threads that help with reads. They start when they are first needed, and end when they have been idle.
//!
//! They wait on the standard library's locks, so that a forked child cannot hang; `util/idle.rs` says why.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

const MAX_IDLE_TIME: Duration = Duration::from_secs(2);

type Task = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub(super) struct Helpers(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    task_added: Condvar,
}

#[derive(Default)]
struct State {
    /// Never more than there are threads that run no task.
    tasks: VecDeque<Task>,
    threads: usize,
    /// The tasks that are queued or running.
    busy: usize,
}

impl Helpers {
    /// Starts `task` on a helper, unless `max_busy` helpers have tasks or no thread can start.
    /// A task never waits for a helper to become free.
    pub fn try_start(&self, max_busy: usize, task: impl FnOnce() + Send + 'static) {
        let mut state = self.0.lock();
        if state.busy >= max_busy {
            return;
        }
        if state.busy == state.threads {
            let shared = Arc::clone(&self.0);
            let thread = thread::Builder::new().name("ncfeed-read".into());
            if thread.spawn(move || shared.serve()).is_err() {
                return;
            }
            state.threads += 1;
        }
        state.busy += 1;
        state.tasks.push_back(Box::new(task));
        self.0.task_added.notify_one();
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn serve(&self) {
        let mut state = self.lock();
        loop {
            let has_no_task = |state: &mut State| state.tasks.is_empty();
            let waited = self.task_added.wait_timeout_while(state, MAX_IDLE_TIME, has_no_task);
            (state, _) = waited.unwrap_or_else(PoisonError::into_inner);
            let Some(task) = state.tasks.pop_front() else {
                state.threads -= 1;
                return;
            };
            drop(state);
            task();
            state = self.lock();
            state.busy -= 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::channel;

    use super::*;

    #[test]
    fn a_thread_serves_one_task_after_another_and_no_task_exceeds_the_limit() {
        let helpers = Helpers::default();
        let (report, reports) = channel();
        let mut thread_ids = Vec::new();
        for _ in 0..2 {
            let (release, released) = channel::<()>();
            let report = report.clone();
            helpers.try_start(1, move || {
                report.send(thread::current().id()).unwrap();
                released.recv().unwrap();
            });
            helpers.try_start(1, || unreachable!());
            assert_eq!(helpers.0.lock().busy, 1);
            thread_ids.push(reports.recv().unwrap());
            release.send(()).unwrap();
            while helpers.0.lock().busy > 0 {
                thread::yield_now();
            }
        }
        assert_eq!(thread_ids[0], thread_ids[1]);
    }
}
