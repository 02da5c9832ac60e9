//! The calling thread's CPU affinity.

use std::io;

/// As many as Linux can be built for. libc's own set stops at 1024.
pub(super) const MAX_CPUS: usize = 8192;

const WORD: usize = u64::BITS as usize;

type Mask = [u64; MAX_CPUS / WORD];

/// The CPUs that it may run on.
pub(super) fn allowed() -> io::Result<Vec<usize>> {
    let mut mask: Mask = [0; MAX_CPUS / WORD];
    exchange(&mut mask, false)?;
    Ok((0..MAX_CPUS).filter(|cpu| mask[cpu / WORD] >> (cpu % WORD) & 1 == 1).collect())
}

/// Keeps it on those of `cpus` that the system grants.
pub(super) fn confine(cpus: &[usize]) -> io::Result<()> {
    let mut mask: Mask = [0; MAX_CPUS / WORD];
    cpus.iter()
        .filter(|&&cpu| cpu < MAX_CPUS)
        .for_each(|cpu| mask[cpu / WORD] |= 1 << (cpu % WORD));
    exchange(&mut mask, true)
}

#[cfg(target_os = "linux")]
fn exchange(mask: &mut Mask, sets: bool) -> io::Result<()> {
    let (bytes, mask) = (size_of::<Mask>(), mask.as_mut_ptr().cast());
    // SAFETY: the mask has that many bytes.
    let status = unsafe {
        match sets {
            true => libc::sched_setaffinity(0, bytes, mask),
            false => libc::sched_getaffinity(0, bytes, mask),
        }
    };
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

#[cfg(not(target_os = "linux"))]
fn exchange(_mask: &mut Mask, _sets: bool) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
