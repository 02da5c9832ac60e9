//! What a user would pick instead, as benches/peers.py times it.

use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::process::{Command, Stdio};

use ncfeed::Series;

use crate::cores::FEW;
use crate::files::Row;
use crate::{Args, Result, python};

/// For each series a rate, `fails` or `absent`.
pub fn time(args: &Args, peer: &str, names: &[&str]) -> Result<Vec<String>> {
    let folders: Vec<_> = names.iter().map(|name| args.folder(name)).collect::<Result<_>>()?;
    let output = String::from_utf8(script(args, peer).args(folders).output()?.stdout)?;
    if let Some(reason) = output.lines().find_map(|line| line.strip_prefix("absent\t")) {
        eprintln!("{peer} is absent: {reason}");
    }
    let without_reason = |line: &str| line.split('\t').next().unwrap_or_default().to_string();
    let lines: Vec<_> = output.lines().map(without_reason).collect();
    if lines.len() == names.len() { Ok(lines) } else { Err(format!("{peer} broke off").into()) }
}

/// The peer's rate on a variable of any series. An error says why there is none.
pub fn time_variable(args: &Args, peer: &str, series: &Series, variable: &str) -> Result<f64> {
    let mut list = Vec::new();
    for path in series.steps(variable)?.paths() {
        list.extend(path.as_os_str().as_bytes());
        list.push(b'\n');
    }
    let mut script = script(args, peer);
    script.arg(format!("--var={variable}")).arg("-").stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = script.spawn().map_err(|error| format!("Python does not start: {error}"))?;
    // If the script ends without reading the list, its missing answer is the error to report.
    _ = child.stdin.take().ok_or("no pipe")?.write_all(&list);
    let answer = String::from_utf8(child.wait_with_output()?.stdout)?;
    match answer.trim_end_matches('\n').split_once('\t') {
        Some(("fails", reason)) => Err(format!("it fails with {reason}").into()),
        Some((_, reason)) => Err(reason.into()),
        None => Ok(answer.trim().parse().map_err(|_| "benches/peers.py broke off")?),
    }
}

fn script(args: &Args, peer: &str) -> Command {
    let mut script = python();
    script.args(["benches/peers.py", peer, "--seconds", &args.seconds.to_string()]);
    script.args(args.device.is_host().then_some("--host")).stderr(Stdio::inherit());
    script
}

/// What a script that times one peer prints, which is a rate or `absent`; or else `fails`.
pub fn answer_of(script: &mut Command) -> Result<String> {
    let output = script.stderr(Stdio::inherit()).output()?;
    let answer = String::from_utf8(output.stdout)?;
    Ok(if output.status.success() { answer.trim().into() } else { "fails".into() })
}

/// Three figures, or a word as it is.
pub fn cell(answer: impl ToString) -> String {
    let answer = answer.to_string();
    let decimals = |rate: f64| (2 - rate.log10().floor() as i32).clamp(0, 2) as usize;
    answer.parse().map_or(answer, |rate: f64| format!("{rate:.*}", decimals(rate)))
}

/// Prints the table that benches/chart.py draws.
pub fn compare(args: &Args, rows: &[Row]) -> Result<()> {
    if rows.is_empty() {
        return Err("the part `peers` needs `files` before it".into());
    }
    let names: Vec<_> = rows.iter().map(|row| &*row.name).collect();
    let peers = ["loader", "xarray", "hidefix", "libnetcdf"].map(|peer| time(args, peer, &names));
    let peers: Vec<_> = peers.into_iter().collect::<Result<_>>()?;
    println!(
        "\n| series | ncfeed | ncfeed, {FEW} cores | PyTorch loader | xarray | hidefix | libnetcdf | limit: libdeflate | limit: reading | limit: bus |"
    );
    println!("|---|{}", "--:|".repeat(9));
    for (at, row) in rows.iter().enumerate() {
        let known = |rate: Option<f64>| rate.map(cell).unwrap_or_default();
        let own = [Some(row.ncfeed), row.on_gpu.map(|own| own.on_few_cores)].map(known);
        let limits = [row.libdeflate, Some(row.reading), row.on_gpu.map(|own| own.bus)].map(known);
        let peers = peers.iter().map(|answers| cell(&answers[at])).collect();
        println!(
            "| {} | {} |",
            row.name,
            [own.into(), peers, Vec::from(limits)].concat().join(" | ")
        );
    }
    Ok(())
}
