//! Storage slower than the page cache: a cluster file system's latency, and a cold disk.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use ncfeed::Reader;

use crate::cores::{self, FEW};
use crate::limits::Stored;
use crate::streaming::{Launch, Streamer};
use crate::targets::Targets;
use crate::{Args, Result, medians};

const LATENCY: Duration = Duration::from_millis(5);
static IS_DELAYED: AtomicBool = AtomicBool::new(false);

/// Takes the place of libc's in this program, so that the reads of headers are delayed too.
#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
#[unsafe(no_mangle)]
unsafe extern "C" fn pread64(file: i32, out: *mut libc::c_void, len: usize, at: i64) -> isize {
    if IS_DELAYED.load(Ordering::Relaxed) {
        std::thread::sleep(LATENCY);
    }
    // SAFETY: the caller keeps the contract of `pread`.
    unsafe { libc::syscall(libc::SYS_pread64, i64::from(file), out, len, at) as isize }
}

fn delayed<T>(work: impl FnOnce() -> T) -> T {
    IS_DELAYED.store(true, Ordering::Relaxed);
    let outcome = work();
    IS_DELAYED.store(false, Ordering::Relaxed);
    outcome
}

/// On a few cores. The limit is what 32 threads read, 2 MiB at a time. Runs go round the series, so only
/// a first pass must read every file's metadata.
pub fn measure_latency(args: &Args, names: &[&str], targets: &mut Targets) -> Result<()> {
    println!(
        "\n| series, with {LATENCY:?} for each read | {FEW} reads | 32 | 128 | 32, first pass | limit of 32 |"
    );
    println!("|---|--:|--:|--:|--:|--:|");
    for name in names {
        let (folder, duration) = (args.folder(name)?, args.duration()?);
        let rates: [_; 5] = cores::within(true, || {
            let start =
                |reads| Streamer::new(&folder, Reader::Direct, |ring| args.ring(ring).reads(reads));
            let mut all = [start(FEW)?, start(32)?, start(128)?];
            let mut stored = Stored::new(&folder, &args.device, 32)?;
            medians(args, |turn| match all.get_mut(turn) {
                Some(streamer) => Ok(delayed(|| streamer.rate(duration, Launch::PerFile))?),
                None if turn == 3 => {
                    let mut fresh = start(32)?;
                    Ok(delayed(|| fresh.one_pass())?)
                }
                None => Ok(delayed(|| stored.reading(duration / 4))?),
            })
        })?;
        println!("| {name} | {} |", rates.map(|rate| format!("{rate:.2}")).join(" | "));
        if *name == "merra2" && !args.device.is_host() {
            let [_, with_32_reads, .., limit] = rates;
            targets.at_least("merra2: slow reads / their limit", 0.8, with_32_reads / limit);
        }
    }
    Ok(())
}

/// The disk's rate is the better of two ways to read the same bytes with a thread for each core.
pub fn measure_cold(args: &Args, names: &[&str], targets: &mut Targets) -> Result<()> {
    println!("\n| series, cold | ncfeed | as stored | the disk |\n|---|--:|--:|--:|");
    for name in names {
        let (folder, threads) = (args.folder(name)?, std::thread::available_parallelism()?.get());
        let mut streamer = Streamer::new(&folder, Reader::Direct, |ring| args.ring(ring))?;
        streamer.first_file()?;
        let mut stored = Stored::new(&folder, &args.device, threads)?;
        let [ours, shared, apart] = medians(args, |turn| {
            stored.empty_the_page_cache()?;
            Ok(if turn == 0 { streamer.one_pass()? } else { stored.one_pass(turn == 1)? })
        })?;
        let [own, disk] = [ours, shared.max(apart)].map(|rate| rate / stored.gain);
        println!("| {name} | {ours:.2} | {own:.2} | {disk:.2} |");
        if !args.device.is_host() {
            targets.at_least(&format!("{name}: cold / the disk"), 0.85, own / disk);
        }
    }
    Ok(())
}
