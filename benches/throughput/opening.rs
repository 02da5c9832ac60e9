//! How long an archive of many files takes to open, on two cores and with few descriptors.

use std::path::Path;
use std::time::Instant;

use ncfeed::Series;

use crate::targets::Targets;
use crate::{Args, Result, median, run_generator};

const CORES: usize = 2;
const DESCRIPTORS: u64 = 256;
const FILES: usize = 4400;

/// Each with its number of files, and its flags for the generator.
const ARCHIVES: [(&str, usize, &[&str]); 4] = [
    ("archive", FILES, &[]),
    ("archive-no-hints", FILES, &["--no-hints"]),
    ("archive-varied", FILES, &["--varied"]),
    ("archive-tenfold", 10 * FILES, &[]),
];

pub fn measure(args: &Args, targets: &mut Targets) -> Result<()> {
    for (name, files, flags) in ARCHIVES {
        let folder = args.dir.join(name);
        run_generator(
            "benches/archives.py",
            &folder,
            &folder,
            &[&[&*files.to_string()], flags].concat(),
        )?;
    }
    confine()?;
    let mut runs = ARCHIVES.map(|_| Vec::new());
    for _ in 0..args.runs.get() {
        for ((name, files, _), runs) in ARCHIVES.iter().zip(&mut runs) {
            warm(&args.dir.join(name))?;
            runs.push(with_ncfeed(&args.dir.join(name), *files)?);
        }
    }
    println!("\n| on {CORES} cores | files | seconds | range |\n|---|--:|--:|--:|");
    let medians = runs.each_mut().map(|runs| median(runs));
    for (((name, files, _), runs), median) in ARCHIVES.iter().zip(&runs).zip(medians) {
        println!("| {name} | {files} | {median:.2} | {:.2}-{:.2} |", runs[0], runs[runs.len() - 1]);
    }
    let folder = args.dir.join(ARCHIVES[0].0);
    warm(&folder)?;
    println!("| archive, by libnetcdf | {FILES} | {:.2} | one run |", with_libnetcdf(&folder)?);

    let [plain, no_hints, varied, tenfold] = medians;
    targets.under("seconds to open archive", 2.0, plain);
    targets.under("seconds to open archive-no-hints", 2.0, no_hints);
    targets.under("seconds to open archive-varied", 2.0, varied);
    targets.under("archive-tenfold / archive", 12.0, tenfold / plain);
    Ok(())
}

/// Seconds until every step has its time, and the files are known to be on one grid.
fn with_ncfeed(folder: &Path, files: usize) -> Result<f64> {
    let start = Instant::now();
    let series = Series::open(folder)?;
    series.check("v")?;
    let steps = series.steps("v")?;
    let is_whole =
        steps.between(..).len() == files && steps.gaps().is_empty() && steps.repeats().is_empty();
    let seconds = start.elapsed().as_secs_f64();
    is_whole
        .then_some(seconds)
        .ok_or_else(|| format!("{}: its times are wrong", folder.display()).into())
}

/// Seconds to open each file and read its time. More threads would only queue for its lock.
fn with_libnetcdf(folder: &Path) -> Result<f64> {
    let start = Instant::now();
    for entry in folder.read_dir()? {
        let file = netcdf::open(entry?.path())?;
        file.variable("time").ok_or("a file has no time")?.get_values::<f64, _>(..)?;
    }
    Ok(start.elapsed().as_secs_f64())
}

pub fn warm(folder: &Path) -> Result<()> {
    for entry in folder.read_dir()? {
        std::fs::read(entry?.path())?;
    }
    Ok(())
}

/// Limits this thread, and those that it starts, for the rest of the run.
pub fn confine() -> Result<()> {
    let limit = libc::rlimit { rlim_cur: DESCRIPTORS, rlim_max: DESCRIPTORS };
    // SAFETY: zeros are an empty set, and each call is given the size of what it points at.
    let failed = unsafe {
        let mut cores: libc::cpu_set_t = std::mem::zeroed();
        let unread = libc::sched_getaffinity(0, size_of_val(&cores), &mut cores) != 0;
        let usable: Vec<_> =
            (0..libc::CPU_SETSIZE as usize).filter(|&core| libc::CPU_ISSET(core, &cores)).collect();
        usable.into_iter().skip(CORES).for_each(|core| libc::CPU_CLR(core, &mut cores));
        unread
            || libc::sched_setaffinity(0, size_of_val(&cores), &cores) != 0
            || libc::setrlimit(libc::RLIMIT_NOFILE, &limit) != 0
    };
    if failed { Err(std::io::Error::last_os_error().into()) } else { Ok(()) }
}
