//! Holds the whole process to a few cores, as on a machine where many GPUs share them.

use crate::Result;

pub const FEW: usize = 4;

/// Runs `work`, on the first [`FEW`] cores if `is_held`. That binds every thread, the driver's too,
/// and those that `work` starts stay bound.
pub fn within<T>(is_held: bool, work: impl FnOnce() -> Result<T>) -> Result<T> {
    if is_held { held(work) } else { work() }
}

#[cfg(target_os = "linux")]
fn held<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    const SIZE: usize = size_of::<libc::cpu_set_t>();
    let mut threads = Vec::new();
    for entry in std::fs::read_dir("/proc/self/task")? {
        threads.push(entry?.file_name().to_string_lossy().parse()?);
    }
    // SAFETY: all zeros are an empty set, and the calls keep within `SIZE` bytes of a set.
    unsafe {
        let of = |thread| {
            let mut set = std::mem::zeroed();
            libc::sched_getaffinity(thread, SIZE, &mut set);
            set
        };
        let (own, mut few) = (of(0), std::mem::zeroed());
        let allowed = (0..8 * SIZE).filter(|&cpu| libc::CPU_ISSET(cpu, &own));
        allowed.take(FEW).for_each(|cpu| libc::CPU_SET(cpu, &mut few));
        let before: Vec<_> = threads.into_iter().map(|thread| (thread, of(thread))).collect();
        // A thread that has ended meanwhile is refused, which does no harm.
        before.iter().for_each(|&(thread, _)| _ = libc::sched_setaffinity(thread, SIZE, &few));
        if std::thread::available_parallelism()?.get() > FEW {
            return Err("this system ignores the affinity of threads".into());
        }
        let outcome = work();
        before.iter().for_each(|(thread, set)| _ = libc::sched_setaffinity(*thread, SIZE, set));
        outcome
    }
}

#[cfg(not(target_os = "linux"))]
fn held<T>(_: impl FnOnce() -> Result<T>) -> Result<T> {
    Err("only Linux lets the benchmark choose its cores".into())
}
