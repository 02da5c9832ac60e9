//! Zarr stores, and series of zstd: `ncfeed bench` with its defaults beside the peers, and stores in a bucket.

use std::path::Path;
use std::time::Instant;

use ncfeed::Series;
use ncfeed::testing::StreamCompressor;

use crate::cores::FEW;
use crate::defaults::{median_of, range, run_in_turns};
use crate::limits::chunk_files;
use crate::peers::{answer_of, cell};
use crate::remote::{LINK, bench_behind, storage};
use crate::server::Server;
use crate::targets::Targets;
use crate::{Args, Result, median, python, run_generator};

const LZ4_TARGET_GB_PER_S: f64 = 45.0;
const TARGET_SHARE_OF_READING: f64 = 0.85;
/// On all cores, and on a few.
const ZSTD_TARGETS_GB_PER_S: [f64; 2] = [30.0, 20.0];

/// An uncompressed store is held against the series `raw` with the same values, if that is chosen too.
pub fn measure_streaming(args: &Args, targets: &mut Targets) -> Result<()> {
    for workload in &args.workloads {
        workload.prepare(args)?;
    }
    println!(
        "\n| series | `ncfeed bench` | range | {FEW} cores | range | TensorStore | zarr-python \
         | limit: reading | limit: bus | first frame | limiting stage |"
    );
    println!("|---|{}---|", "--:|".repeat(9));
    let mut rates = Vec::new();
    for workload in &args.workloads {
        let name = &workload.name;
        let path = workload.prepare(args)?;
        let series = Series::open(path)?;
        let runs = run_in_turns(args, workload, path, &series)?;
        let rate = median_of(&runs.all_cores, "gb_per_s");
        let few_cores = runs.few_cores.as_deref().ok();
        let few_cores_rate = few_cores.map(|reports| median_of(reports, "gb_per_s"));
        let [reading, bus] =
            [runs.reading, runs.bus].map(|limit| limit.ok().map(|mut rates| median(&mut rates)));
        let peer = |peer: &str, applies: bool| -> Result<String> {
            Ok(if applies { cell(peer_rate(args, peer, path)?) } else { String::new() })
        };
        let known = |rate: Option<f64>| rate.map(cell).unwrap_or_default();
        let cells = [
            cell(rate),
            range(&runs.all_cores),
            known(few_cores_rate),
            few_cores.map(range).unwrap_or_default(),
            peer("tensorstore", workload.is_zarr())?,
            peer("zarr", workload.is_zarr())?,
            known(reading),
            known(bus),
            format!("{:.1} ms", median_of(&runs.all_cores, "first_frame_ms")),
            runs.all_cores[0].text("limit"),
        ];
        println!("| {name} | {} |", cells.join(" | "));

        rates.push((name, rate));
        let [target, few_cores_target] = match (workload.compressor(), reading) {
            _ if args.device.is_host() => continue,
            (Some(StreamCompressor::Zstd), _) => ZSTD_TARGETS_GB_PER_S,
            (Some(StreamCompressor::Lz4), Some(reading)) => {
                let target = LZ4_TARGET_GB_PER_S.min(TARGET_SHARE_OF_READING * reading);
                let target = (target * 10.0).round() / 10.0;
                [target, target / 2.0]
            }
            _ => continue,
        };
        targets.at_least(&format!("{name}: GB/s"), target, rate);
        if let Some(rate) = few_cores_rate {
            targets.at_least(&format!("{name}: GB/s on {FEW} cores"), few_cores_target, rate);
        }
    }
    for (name, rate) in &rates {
        let raw_name = name.strip_prefix("zarr-");
        if let Some((raw_name, raw_rate)) =
            rates.iter().find(|(other, _)| Some(&***other) == raw_name)
        {
            targets.at_least(&format!("{name} / {raw_name}"), 0.9, rate / raw_rate);
        }
    }
    Ok(())
}

fn peer_rate(args: &Args, peer: &str, store: &Path) -> Result<String> {
    let mut script = python();
    script.args(["benches/zarr_peers.py", peer, "--seconds", &args.seconds.to_string()]);
    answer_of(script.args(args.device.is_host().then_some("--host")).arg(store))
}

pub fn measure_remote(args: &Args, targets: &mut Targets) -> Result<()> {
    println!(
        "\n| store in a bucket | GB/s | fetched / chunks | fetched for one level |\n|---|--:|--:|--:|"
    );
    for workload in args.workloads.iter().filter(|workload| workload.is_zarr()) {
        let name = &workload.name;
        let store = workload.prepare(args)?;
        let lens =
            chunk_files(&store.join("v"))?.into_iter().map(|chunk| Ok(chunk.metadata()?.len()));
        let chunk_bytes = lens.sum::<Result<u64>>()? as f64;
        let server = Server::with_link(store, LINK);
        let run = |options: &[&str]| bench_behind(args, &server, "s3://bucket/", options);
        let first_pass = run(&["--passes", "1"])?;
        let passes = (6.0 * args.seconds / first_pass.figure("seconds")).ceil().to_string();
        let rate = cell(run(&["--passes", &passes])?.figure("gb_per_s"));
        let mut level_cell = String::new();
        if let [_, levels, _, _] = Series::open(store)?.variable("v")?.shape()[..] {
            let selection = format!("lev={}:{}", levels / 2, levels / 2 + 1);
            let level = run(&["--passes", "1", "--select", &selection])?;
            let percent = 100.0 * level.fetched_bytes as f64 / chunk_bytes;
            level_cell = format!("{percent:.1}% for 1 of {levels}");
            if levels == 37 {
                targets.under(&format!("{name}: % fetched for one level"), 6.0, percent);
            }
        }
        println!(
            "| {name} | {rate} | {:.3} | {level_cell} |",
            first_pass.fetched_bytes as f64 / chunk_bytes
        );
    }

    let folder = args.dir.join("wide-store");
    run_generator("benches/wide_store.py", &folder, &folder, &[])?;
    let server = Server::with_link(&folder, LINK);
    println!("\n| 277 arrays, 1.3 million steps | opening, s | requests |\n|---|--:|--:|");
    for name in ["consolidated", "unconsolidated"] {
        let open = |_| -> Result<f64> {
            let start = Instant::now();
            let builder = Series::builder().storage(storage(&server)?);
            let series = builder.open([format!("s3://bucket/{name}.zarr")])?;
            series.check("v")?;
            let is_whole = series.steps("v")?.between(..).len() == 1_323_648;
            let seconds = start.elapsed().as_secs_f64();
            is_whole.then_some(seconds).ok_or(format!("{name}: its times are wrong").into())
        };
        let seconds = median(&mut (0..args.runs.get()).map(open).collect::<Result<Vec<_>>>()?);
        println!("| {name} | {seconds:.2} | {} |", server.take_requests().len() / args.runs.get());
        targets.under(&format!("seconds to open the {name} store"), 1.0, seconds);
    }
    Ok(())
}
