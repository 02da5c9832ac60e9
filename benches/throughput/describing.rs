//! How long `ncfeed info` takes on many variables and on many small files, beside libnetcdf.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Instant;

use crate::opening::{confine, warm};
use crate::targets::Targets;
use crate::{Args, Result, medians, ncfeed_command, python, run_generator};

const SCRIPT: &str = "benches/variables.py";

/// An archive of `sets` sets of `files` files. Each set has `variables` variables of its own.
#[derive(Clone, Copy)]
struct Archive {
    format: &'static str,
    sets: usize,
    files: usize,
    variables: usize,
}

const WIDE: Archive = Archive { format: "NETCDF4", sets: 1, files: 24, variables: 1000 };
const WIDE_CLASSIC: Archive = Archive { format: "NETCDF3_64BIT_OFFSET", ..WIDE };
const MANY_SETS: Archive = Archive { format: "NETCDF4", sets: 200, files: 100, variables: 1 };
const SMALL_FILES: Archive = Archive { format: "NETCDF4", sets: 1, files: 1000, variables: 3 };

pub fn measure(args: &Args, targets: &mut Targets) -> Result<()> {
    let with_a_tenth = [
        (WIDE, Archive { variables: 100, ..WIDE }),
        (WIDE_CLASSIC, Archive { variables: 100, ..WIDE_CLASSIC }),
        (MANY_SETS, Archive { sets: 20, ..MANY_SETS }),
    ];
    confine()?;
    println!("\n| archive | `info`, seconds | with a tenth of the variables | netCDF4-python |");
    println!("|---|--:|--:|--:|");
    for (archive, tenth) in with_a_tenth {
        let folder = archive.prepare(args)?;
        let tenth_folder = tenth.prepare(args)?;
        let [own, own_tenth, peer] = medians(args, |turn| match turn {
            0 => with_info(&folder),
            1 => with_info(&tenth_folder),
            _ => with_netcdf4_python(&folder),
        })?;
        let name = archive.describe();
        println!("| {name} | {own:.3} | {own_tenth:.4} | {peer:.2} |");
        targets.under(&format!("{name}: info / netCDF4-python"), 1.0, own / peer);
        targets.under(&format!("{name}: ten times the variables"), 12.0, own / own_tenth);
    }

    let folder = SMALL_FILES.prepare(args)?;
    let [own, in_c, in_python] = medians(args, |turn| match turn {
        0 => with_info(&folder),
        1 => with_libnetcdf(&folder),
        _ => with_netcdf4_python(&folder),
    })?;
    let name = SMALL_FILES.describe();
    println!(
        "
| archive | `info`, seconds | `nc_open` alone | netCDF4-python |"
    );
    println!(
        "|---|--:|--:|--:|
| {name} | {own:.4} | {in_c:.3} | {in_python:.3} |"
    );
    targets.at_least(&format!("{name}: nc_open alone / info"), 12.0, in_c / own);
    targets.at_least(&format!("{name}: netCDF4-python / info"), 12.0, in_python / own);
    Ok(())
}

impl Archive {
    fn describe(self) -> String {
        let Self { format, sets, files, variables } = self;
        format!("{sets} x {files} {format} files of {variables} variables")
    }

    /// Writes the archive if it is missing, and reads it into the page cache.
    fn prepare(self, args: &Args) -> Result<PathBuf> {
        let [sets, files, variables] =
            [self.sets, self.files, self.variables].map(|count| count.to_string());
        let folder = args.dir.join(format!("variables-{}-{sets}-{files}-{variables}", self.format));
        run_generator(
            SCRIPT,
            &folder,
            &folder,
            &["write", self.format, &sets, &files, &variables],
        )?;
        warm(&folder)?;
        Ok(folder)
    }
}

/// Seconds for the whole process, which opens the series, checks every variable and prints it.
fn with_info(folder: &Path) -> Result<f64> {
    let mut info = ncfeed_command()?;
    let start = Instant::now();
    let output = info.arg("info").arg(folder).stderr(Stdio::inherit()).output()?;
    let seconds = start.elapsed().as_secs_f64();
    let report = String::from_utf8(output.stdout)?;
    if !output.status.success() || !report.contains("every 3 h") || report.contains("problem") {
        return Err(format!("{}: `info` went wrong", folder.display()).into());
    }
    Ok(seconds)
}

/// Seconds to open and close each file, without Python's start.
fn with_netcdf4_python(folder: &Path) -> Result<f64> {
    let output = python().arg(SCRIPT).arg(folder).arg("open").stderr(Stdio::inherit()).output()?;
    Ok(String::from_utf8(output.stdout)?.trim().parse()?)
}

/// Seconds to open and close each file, for which libnetcdf reads neither attributes nor times.
/// More threads would queue for its lock.
fn with_libnetcdf(folder: &Path) -> Result<f64> {
    let start = Instant::now();
    for entry in folder.read_dir()? {
        netcdf::open(entry?.path())?;
    }
    Ok(start.elapsed().as_secs_f64())
}
