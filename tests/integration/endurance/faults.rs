//! The faults that a stress run injects, and the errors that each may cause.

use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicIsize, AtomicU64, AtomicUsize};
use std::time::Duration;

use ncfeed::Error;
use ncfeed::testing::{DeviceFault, Read};

use crate::support::Random;

pub const PLANTED_PANIC: &str = "a planted panic";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    SlowRead,
    ShortRead,
    InterruptedRead,
    FailedRead,
    PanickingReader,
    FailedAllocation,
    FailedPinning,
    FailedCall,
    BrokenStream,
    DeletedFile,
    ShortenedFile,
}

use Fault::*;

/// Each fault with its `n`: the fault strikes one time in `n`.
const RARITY: [(Fault, usize); 11] = [
    (SlowRead, 20),
    (ShortRead, 3),
    (InterruptedRead, 4),
    (FailedRead, 100),
    (PanickingReader, 100),
    (FailedAllocation, 60),
    (FailedPinning, 4),
    (FailedCall, 300),
    (BrokenStream, 300),
    (DeletedFile, 2),
    (ShortenedFile, 2),
];

/// A bit for each fault: those that strike now, and those that have had their chance in this round.
static ARMED: AtomicUsize = AtomicUsize::new(0);
static POSSIBLE: AtomicUsize = AtomicUsize::new(0);
static DICE: AtomicU64 = AtomicU64::new(0);
static STRUCK: [AtomicUsize; RARITY.len()] = [const { AtomicUsize::new(0) }; RARITY.len()];

/// Every read of this length fails, whatever is armed.
pub static FAILING_LEN: AtomicUsize = AtomicUsize::new(usize::MAX);
/// Each read counts this down, and the one that finds it at 0 fails.
pub static READS_TO_A_FAILURE: AtomicIsize = AtomicIsize::new(-1);
/// What a failed read fails with.
pub static FAILURE_ERRNO: AtomicI32 = AtomicI32::new(libc::EIO);

/// Arms about a third, and the one whose turn it is.
pub fn arm(round: usize, random: &mut Random) -> Vec<Fault> {
    let all = RARITY.iter().map(|(fault, _)| *fault);
    let is_chosen = |fault: &Fault| random.below(4) == 0 || *fault as usize == round % RARITY.len();
    let chosen: Vec<Fault> = all.filter(is_chosen).collect();
    DICE.store(random.below(usize::MAX) as u64, Relaxed);
    let bits = chosen.iter().map(|&fault| 1 << fault as usize).sum();
    POSSIBLE.store(bits, Relaxed);
    ARMED.store(bits, Relaxed);
    chosen
}

pub fn disarm() {
    ARMED.store(0, Relaxed);
}

pub fn strikes(fault: Fault) -> bool {
    let strikes = ARMED.load(Relaxed) & 1 << fault as usize != 0
        && Random(DICE.fetch_add(1, Relaxed)).below(RARITY[fault as usize].1) == 0;
    strikes && STRUCK[fault as usize].fetch_add(1, Relaxed) < usize::MAX
}

pub fn counts() -> Vec<(Fault, usize)> {
    RARITY.iter().map(|&(fault, _)| (fault, STRUCK[fault as usize].load(Relaxed))).collect()
}

pub fn is_possible(faults: &[Fault]) -> bool {
    faults.iter().any(|&fault| POSSIBLE.load(Relaxed) & 1 << fault as usize != 0)
}

/// The kind of an error, if this round can explain it. Slow, short and interrupted reads explain none.
pub fn explain(error: &Error) -> Option<&'static str> {
    let says = |words| error.to_string().contains(words);
    let (kind, causes): (_, &[Fault]) = match error {
        Error::SlotEmpty { .. } => return Some("an empty slot"),
        Error::SlotLeased { .. } | Error::AllHeld { .. } => return Some("no free slot"),
        Error::Superseded { .. } | Error::Cancelled => return Some("an abandoned load"),
        Error::Timeout { .. } => return Some("a timeout"),
        Error::WorkerGone => return Some("a dropped buffer"),
        Error::Io { cause, .. } if cause.kind() == io::ErrorKind::NotFound => {
            ("a missing file", &[DeletedFile])
        }
        Error::Io { .. } => ("a failed read", &[FailedRead]),
        Error::Changed { .. } => ("a changed file", &[DeletedFile, ShortenedFile]),
        Error::Truncated { .. } | Error::NotNetcdf { .. } | Error::BeingWritten { .. } => {
            ("a short file", &[ShortenedFile])
        }
        // These two do not say why they failed.
        Error::Damaged { .. } | Error::Unsupported { .. }
            if says("libnetcdf") || says("libhdf5") =>
        {
            ("a failed read", &[FailedRead])
        }
        Error::Mismatch { .. } if says("no window left") => {
            ("nothing left", &[FailedRead, DeletedFile, ShortenedFile])
        }
        Error::Panicked { .. } if says(PLANTED_PANIC) => ("a panic", &[PanickingReader]),
        Error::OutOfMemory { .. } => ("no memory", &[FailedAllocation]),
        Error::Device { operation: "pinning", .. } => ("no pinned memory", &[FailedPinning]),
        Error::Device { .. } if says("a test asked") => ("a device", &[FailedCall, BrokenStream]),
        _ => return None,
    };
    is_possible(causes).then_some(kind)
}

pub fn of_the_device(fault: DeviceFault) -> bool {
    strikes(match fault {
        DeviceFault::Allocation => FailedAllocation,
        DeviceFault::Pinning => FailedPinning,
        DeviceFault::Call => FailedCall,
        DeviceFault::Stream => BrokenStream,
    })
}

pub fn before_a_read(_: &Read<'_>) -> io::Result<()> {
    if strikes(PanickingReader) { std::panic::panic_any(PLANTED_PANIC) } else { Ok(()) }
}

/// Takes the place of libc's in this program, so that headers and libhdf5 meet the faults too.
#[unsafe(no_mangle)]
unsafe extern "C" fn pread64(file: i32, out: *mut libc::c_void, len: usize, at: i64) -> isize {
    if strikes(SlowRead) {
        std::thread::sleep(Duration::from_micros(500));
    }
    let is_doomed =
        READS_TO_A_FAILURE.fetch_sub(1, Relaxed) == 0 || len == FAILING_LEN.load(Relaxed);
    for (fault, number) in
        [(InterruptedRead, libc::EINTR), (FailedRead, FAILURE_ERRNO.load(Relaxed))]
    {
        if strikes(fault) || fault == FailedRead && is_doomed {
            // SAFETY: it is this thread's own.
            unsafe { *libc::__errno_location() = number };
            return -1;
        }
    }
    let len = if strikes(ShortRead) { len.div_ceil(3) } else { len };
    // SAFETY: the caller keeps the contract of `pread`.
    unsafe { libc::syscall(libc::SYS_pread64, i64::from(file), out, len, at) as isize }
}

/// Debian's libhdf5 calls it by this name.
#[cfg(target_pointer_width = "64")]
#[unsafe(no_mangle)]
unsafe extern "C" fn pread(file: i32, out: *mut libc::c_void, len: usize, at: i64) -> isize {
    // SAFETY: the contract is the same.
    unsafe { pread64(file, out, len, at) }
}
