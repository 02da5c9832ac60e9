//! Does one thing to each of many items, on several threads.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

/// `work` gets an item, and a state that its thread keeps. The error is that of the earliest bad
/// item, whichever thread finds it.
pub(crate) fn map<T: Sync, S: Default, R: Send, E: Send>(
    items: &[T],
    threads: usize,
    work: impl Fn(&T, &mut S) -> Result<R, E> + Sync,
) -> Result<Vec<R>, E> {
    let next = AtomicUsize::new(0);
    let take_items = || {
        let mut done = Vec::new();
        let mut state = S::default();
        loop {
            let position = next.fetch_add(1, Ordering::Relaxed);
            let Some(item) = items.get(position) else { return done };
            let outcome = work(item, &mut state);
            if outcome.is_err() {
                // No thread takes another item.
                next.store(items.len(), Ordering::Relaxed);
            }
            done.push((position, outcome));
        }
    };
    let mut done = thread::scope(|scope| {
        // A helper that cannot start leaves its items to the others.
        let spawn = |_| {
            thread::Builder::new().name("ncfeed-helper".into()).spawn_scoped(scope, take_items).ok()
        };
        let helpers: Vec<_> = (1..threads.min(items.len())).filter_map(spawn).collect();
        let mut done = take_items();
        for helper in helpers {
            done.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        done
    });
    done.sort_by_key(|(position, _)| *position);
    done.into_iter().map(|(_, outcome)| outcome).collect()
}
