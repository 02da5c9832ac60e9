//! What a user would pick instead, as benches/peers.py times it.

use std::process::Stdio;

use crate::cores::FEW;
use crate::files::Row;
use crate::{Args, Result, python};

/// For each series a rate, `fails` or `absent`.
pub fn time(args: &Args, peer: &str, names: &[&str]) -> Result<Vec<String>> {
    let folders: Vec<_> = names.iter().map(|name| args.folder(name)).collect::<Result<_>>()?;
    let mut script = python();
    script.args(["benches/peers.py", peer, "--seconds", &args.seconds.to_string()]).args(folders);
    let run = script.args(args.device.is_host().then_some("--host")).stderr(Stdio::inherit());
    let lines: Vec<_> = String::from_utf8(run.output()?.stdout)?.lines().map(Into::into).collect();
    if lines.len() == names.len() { Ok(lines) } else { Err(format!("{peer} broke off").into()) }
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
