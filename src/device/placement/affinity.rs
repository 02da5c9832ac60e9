//! The calling thread's CPU affinity.

use std::io;

/// The most CPUs that Linux can be built for. libc's `cpu_set_t` stops at 1024.
pub(super) const MAX_CPUS: usize = 8192;

const WORD_BITS: usize = u64::BITS as usize;

type Mask = [u64; MAX_CPUS / WORD_BITS];

/// The CPUs that the calling thread may run on.
pub(super) fn allowed() -> io::Result<Vec<usize>> {
    let mut mask: Mask = [0; MAX_CPUS / WORD_BITS];
    affinity_syscall(&mut mask, false)?;
    Ok((0..MAX_CPUS).filter(|cpu| mask[cpu / WORD_BITS] >> (cpu % WORD_BITS) & 1 == 1).collect())
}

/// Restricts the calling thread to `cpus`. The system ignores any that it does not grant.
pub(super) fn restrict_to(cpus: &[usize]) -> io::Result<()> {
    let mut mask: Mask = [0; MAX_CPUS / WORD_BITS];
    cpus.iter()
        .filter(|&&cpu| cpu < MAX_CPUS)
        .for_each(|cpu| mask[cpu / WORD_BITS] |= 1 << (cpu % WORD_BITS));
    affinity_syscall(&mut mask, true)
}

/// Sets the affinity from `mask` if `is_set`, and otherwise reads it into `mask`.
#[cfg(target_os = "linux")]
fn affinity_syscall(mask: &mut Mask, is_set: bool) -> io::Result<()> {
    let bytes = size_of::<Mask>();
    let mask = mask.as_mut_ptr().cast();
    // SAFETY: the mask holds `bytes` bytes.
    let status = unsafe {
        match is_set {
            true => libc::sched_setaffinity(0, bytes, mask),
            false => libc::sched_getaffinity(0, bytes, mask),
        }
    };
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

#[cfg(not(target_os = "linux"))]
fn affinity_syscall(_mask: &mut Mask, _is_set: bool) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
