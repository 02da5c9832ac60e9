//! `ncfeed bench` with its defaults, on all cores and on a few, beside PyTorch and the limits.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::process::Stdio;

use ncfeed::Series;
use serde_json::Value;

use crate::absences::{Absences, OrAbsent};
use crate::cores::{self, FEW};
use crate::limits::{self, Stored};
use crate::peers::{self, cell};
use crate::workloads::Workload;
use crate::{Args, Result, median, ncfeed_command};

/// What one run of `ncfeed bench --json` printed.
pub struct Report(Value);

impl Report {
    pub fn text(&self, key: &str) -> String {
        self.0[key].as_str().unwrap_or_default().into()
    }
}

/// The runs of one series. A column that is absent once stays absent.
pub struct Runs {
    pub all_cores: Vec<Report>,
    pub few_cores: OrAbsent<Vec<Report>>,
    libdeflate: OrAbsent<Vec<f64>>,
    pub reading: OrAbsent<Vec<f64>>,
    pub bus: OrAbsent<Vec<f64>>,
}

pub fn measure(args: &Args) -> Result<()> {
    for workload in &args.workloads {
        workload.prepare(args)?;
    }
    println!(
        "\n| series | `ncfeed bench` | range | of reading | {FEW} cores | range | PyTorch loader \
         | limit: libdeflate | limit: reading | limit: bus | set-up | first frame | pinned | device \
         | reader | limiting stage |"
    );
    println!("|---|{}---|---|", "--:|".repeat(13));
    let mut absences = Absences::default();
    for workload in &args.workloads {
        let path = workload.prepare(args)?;
        let series = Series::open(path)?;
        let runs = run_in_turns(args, workload, path, &series)?;
        let loader = peers::time_variable(args, "loader", &series, &workload.variable);
        print_row(&workload.name, runs, loader.map_err(|error| error.to_string()), &mut absences);
    }
    absences.print();
    Ok(())
}

pub fn run_in_turns(
    args: &Args,
    workload: &Workload,
    path: &Path,
    series: &Series,
) -> Result<Runs> {
    let duration = args.duration()?;
    let core_count = std::thread::available_parallelism()?.get();
    let variable = &workload.variable;
    flush(series);
    // This pass warms the page cache, with none of the files' other variables.
    let first_pass = run_command(args, path, variable, &["--passes", "1"])?;
    let run_checked = || {
        let report = run_command(args, path, variable, &[])?;
        match report.0["checksum"] == first_pass.0["checksum"] {
            true => Ok(report),
            false => Err(format!("{}: two runs have different checksums", workload.name).into()),
        }
    };
    let mut stored = Stored::of_variable(series, variable, &args.device, core_count)
        .map_err(|error| error.to_string());

    let mut runs = Runs {
        all_cores: Vec::new(),
        few_cores: match cores::within(true, || Ok(())) {
            _ if core_count <= FEW => Err(format!("there are only {core_count} cores")),
            Ok(()) => Ok(Vec::new()),
            Err(error) => Err(error.to_string()),
        },
        libdeflate: Ok(Vec::new()),
        reading: Ok(Vec::new()),
        bus: if args.device.is_host() { Err("the host has none".into()) } else { Ok(Vec::new()) },
    };
    for _ in 0..args.runs.get() {
        runs.all_cores.push(run_checked()?);
        if let Ok(reports) = &mut runs.few_cores {
            reports.push(cores::within(true, run_checked)?);
        }
        add_limit(&mut runs.libdeflate, &mut stored, |stored| {
            stored.check_deflated()?;
            Ok(stored.inflating(duration / 2)? * stored.decoded_per_inflated)
        });
        add_limit(&mut runs.reading, &mut stored, |stored| {
            Ok(stored.reading(duration / 2)? * stored.stored_per_read)
        });
        add_limit(&mut runs.bus, &mut stored, |stored| {
            Ok(limits::bus(&args.device, duration / 8)? * stored.gain)
        });
    }
    Ok(runs)
}

/// Writes out what is dirty, which the system would otherwise do during a run. A file system that
/// refuses is read-only, and has nothing to write.
fn flush(series: &Series) {
    for path in series.paths() {
        // SAFETY: the descriptor is open. This also covers the chunks of a Zarr store.
        _ = File::open(path).map(|file| unsafe { libc::syncfs(file.as_raw_fd()) });
    }
}

pub fn run_command(args: &Args, path: &Path, variable: &str, options: &[&str]) -> Result<Report> {
    let mut command = ncfeed_command()?;
    command.args(["bench", "--json", "--device", &args.device.to_string()]).args(options);
    command.arg(format!("--var={variable}")).arg("--").arg(path);
    let output = command.stderr(Stdio::inherit()).output()?;
    if !output.status.success() {
        return Err(
            format!("{}: `ncfeed bench` ended with {}", path.display(), output.status).into()
        );
    }
    Ok(Report(serde_json::from_slice(&output.stdout)?))
}

/// Adds a run to the limit's rates, or makes the limit absent.
fn add_limit(
    limit: &mut OrAbsent<Vec<f64>>,
    stored: &mut OrAbsent<Stored>,
    run: impl FnOnce(&mut Stored) -> Result<f64>,
) {
    let Ok(rates) = limit else { return };
    let rate = match stored {
        Ok(stored) => run(stored).map_err(|error| error.to_string()),
        Err(reason) => Err(reason.clone()),
    };
    match rate {
        Ok(rate) => rates.push(rate),
        Err(reason) => *limit = Err(reason),
    }
}

fn print_row(name: &str, runs: Runs, loader: OrAbsent<f64>, absences: &mut Absences) {
    let reports = &runs.all_cores;
    let rate = median_of(reports, "gb_per_s");
    let few_cores = runs.few_cores.as_deref().map_err(String::clone);
    let few_cores_range = few_cores.clone().map(range).unwrap_or_default();
    let middle = |limit: OrAbsent<Vec<f64>>| limit.map(|mut rates| median(&mut rates));
    let reading = middle(runs.reading);
    let share_of_reading = reading.as_ref().map(|limit| format!("{:.1}%", 100.0 * rate / limit));
    let mebibytes = |key| format!("{:.0} MiB", median_of(reports, key) / f64::from(1 << 20));

    let cells = [
        cell(rate),
        range(reports),
        share_of_reading.unwrap_or_default(),
        absences.cell(
            name,
            &format!("{FEW} cores"),
            few_cores.map(|few| median_of(few, "gb_per_s")),
        ),
        few_cores_range,
        absences.cell(name, "PyTorch loader", loader),
        absences.cell(name, "limit: libdeflate", middle(runs.libdeflate)),
        absences.cell(name, "limit: reading", reading),
        absences.cell(name, "limit: bus", middle(runs.bus)),
        format!("{:.0} ms", median_of(reports, "setup_ms")),
        format!("{:.1} ms", median_of(reports, "first_frame_ms")),
        mebibytes("pinned_bytes"),
        mebibytes("device_bytes"),
        reports[0].text("reader"),
        reports[0].text("limit"),
    ];
    println!("| {name} | {} |", cells.join(" | "));
}

/// One figure of each report, in rising order.
fn sorted_figures(reports: &[Report], key: &str) -> Vec<f64> {
    let figures = reports.iter().map(|report| report.0[key].as_f64().unwrap_or(f64::NAN));
    let mut figures: Vec<_> = figures.collect();
    figures.sort_by(f64::total_cmp);
    figures
}

pub fn median_of(reports: &[Report], key: &str) -> f64 {
    median(&mut sorted_figures(reports, key))
}

pub fn range(reports: &[Report]) -> String {
    let rates = sorted_figures(reports, "gb_per_s");
    format!("{}-{}", cell(rates[0]), cell(rates[rates.len() - 1]))
}
