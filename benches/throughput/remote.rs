//! Series in a bucket: a server on loopback, with the latency and the bandwidth of S3 in its region.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::ops::Range;
use std::path::Path;
use std::process::Stdio;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use ncfeed::{Series, StorageOptions, testing};
use serde_json::Value;

use crate::peers::{answer_of, cell};
use crate::server::{Link, Server};
use crate::targets::Targets;
use crate::{Args, Result, median, ncfeed_command, python, run_generator};

pub const LINK: Link = Link { latency: Duration::from_millis(50), bytes_per_second: Some(90e6) };
const BARE_RANGE_BYTES: u64 = 8 << 20;
/// The best of these is the limit.
const BARE_CONNECTIONS: [usize; 3] = [128, 256, 512];
/// A run lasts this many times `--seconds`, since its first round trips deliver nothing.
const RUN_FACTOR: u32 = 3;
const ARCHIVE_FILES: usize = 4400;

/// A series behind a server.
struct Bucket<'a> {
    args: &'a Args,
    server: Server,
    /// Keys and lengths.
    objects: Vec<(String, u64)>,
    chunk_bytes: u64,
}

/// One run of `ncfeed bench`.
pub struct Run {
    report: Value,
    pub fetched_bytes: u64,
}

impl Run {
    pub fn figure(&self, key: &str) -> f64 {
        self.report[key].as_f64().unwrap_or(f64::NAN)
    }
}

pub fn measure_streaming(args: &Args, names: &[&str], targets: &mut Targets) -> Result<()> {
    println!(
        "\n| series | ncfeed | first pass | first pass, indexed | limit: bare ranges | of the limit \
         | xarray, h5netcdf | VirtualiZarr | fetched / chunks | from the disk cache |"
    );
    println!("|---|{}", "--:|".repeat(9));
    for name in names {
        let folder = args.folder(name)?;
        let bucket = Bucket::new(args, &folder)?;
        let expected = bench(args, &folder, &["--passes", "1"])?["checksum"].clone();
        let run = |path: &str, options: &[&str]| -> Result<Run> {
            let run = bench_behind(args, &bucket.server, path, options)?;
            let is_right = run.report["checksum"] == expected;
            is_right
                .then_some(run)
                .ok_or(format!("{name}: the values differ from the disk's").into())
        };
        let first_pass = run("s3://bucket/", &["--passes", "1"])?;
        let scratch = tempfile::tempdir_in(&args.dir)?;
        let index = scratch.path().join("series.ncfeed");
        Series::builder().storage(storage(&bucket.server)?).index(["s3://bucket/"], &index)?;
        let indexed = run(&index.to_string_lossy(), &["--passes", "1"])?;

        let duration = args.duration()? * RUN_FACTOR;
        let passes =
            (2.0 * duration.as_secs_f64() / first_pass.figure("seconds")).ceil().to_string();
        let decoded_per_stored = first_pass.figure("bytes") / bucket.chunk_bytes as f64;
        let mut rates = Vec::new();
        let mut limits = Vec::new();
        for _ in 0..args.runs.get() {
            rates.push(run("s3://bucket/", &["--passes", &passes])?.figure("gb_per_s"));
            let bare =
                BARE_CONNECTIONS.map(|connections| bucket.bare_rate(connections, duration / 2));
            let best =
                bare.into_iter().try_fold(0.0, |best, rate| rate.map(|rate| rate.max(best)))?;
            limits.push(best * decoded_per_stored);
        }
        let [rate, limit] = [median(&mut rates), median(&mut limits)];

        let cache = format!("--storage=cache_dir={}", scratch.path().display());
        run("s3://bucket/", &["--passes", "1", &cache])?;
        let cached = run("s3://bucket/", &["--passes", "1", &cache])?;
        let peers = [bucket.peer_rate("h5netcdf")?, bucket.peer_rate("virtualizarr")?];
        let fetched_share = first_pass.fetched_bytes as f64 / bucket.chunk_bytes as f64;
        println!(
            "| {name} | {} | {} | {} | {} | {:.0}% | {} | {} | {fetched_share:.3} | {} |",
            cell(rate),
            cell(first_pass.figure("gb_per_s")),
            cell(indexed.figure("gb_per_s")),
            cell(limit),
            100.0 * rate / limit,
            cell(&peers[0]),
            cell(&peers[1]),
            cell(cached.figure("gb_per_s")),
        );

        targets.under(&format!("{name}: bytes fetched / bytes of chunks"), 1.1, fetched_share);
        targets.exactly(
            &format!("{name}: bytes fetched beside the disk cache"),
            0,
            cached.fetched_bytes,
        );
        // On the host, the cores that inflate limit the rate, and not the link.
        if !args.device.is_host() {
            targets.at_least(&format!("{name}: rate / bare ranges"), 0.85, rate / limit);
            if let Some(best) = peers.iter().flat_map(|rate| rate.parse()).reduce(f64::max) {
                targets.at_least(&format!("{name}: rate / the better peer"), 5.0, rate / best);
            }
        }
        if name.starts_with("merra2") {
            let options = ["--passes", "1", "--select", "lev=40:41"];
            let level = bench_behind(args, &bucket.server, "s3://bucket/", &options)?;
            let file_bytes: u64 = bucket.objects.iter().map(|(_, len)| len).sum();
            let percent = 100.0 * level.fetched_bytes as f64 / file_bytes as f64;
            targets.under(&format!("{name}: % of the files fetched for one level"), 5.0, percent);
        }
    }
    Ok(())
}

impl<'a> Bucket<'a> {
    fn new(args: &'a Args, folder: &Path) -> Result<Self> {
        let series = Series::open(folder)?;
        let object = |path: &Path| -> Result<_> {
            Ok((path.strip_prefix(folder)?.display().to_string(), path.metadata()?.len()))
        };
        let chunks = testing::stored_ranges(&series, "v", 1 << 20)?;
        Ok(Self {
            args,
            server: Server::with_link(folder, LINK),
            objects: series.paths().map(object).collect::<Result<_>>()?,
            chunk_bytes: chunks.iter().map(|chunk| chunk.bytes.end - chunk.bytes.start).sum(),
        })
    }

    /// GB/s of stored bytes, where each connection asks for one range after another and discards it.
    fn bare_rate(&self, connections: usize, duration: Duration) -> Result<f64> {
        let ranges_of = |(key, len): &(String, u64)| {
            let starts = (0..*len).step_by(BARE_RANGE_BYTES as usize);
            starts
                .map(|start| (key.clone(), start..(start + BARE_RANGE_BYTES).min(*len)))
                .collect::<Vec<_>>()
        };
        let ranges: Vec<_> = self.objects.iter().flat_map(ranges_of).collect();
        let next = AtomicUsize::new(0);
        let start = Instant::now();
        let fetch = || -> io::Result<u64> {
            let stream = TcpStream::connect(self.server.endpoint().trim_start_matches("http://"))?;
            let mut input = BufReader::new(stream);
            let mut buffer = vec![0; 1 << 20];
            let mut bytes = 0;
            while start.elapsed() < duration {
                let (key, range) = &ranges[next.fetch_add(1, Relaxed) % ranges.len()];
                get_range(&mut input, key, range, &mut buffer)?;
                bytes += range.end - range.start;
            }
            Ok(bytes)
        };
        let bytes = std::thread::scope(|scope| {
            let threads: Vec<_> = (0..connections).map(|_| scope.spawn(fetch)).collect();
            threads
                .into_iter()
                .map(|thread| thread.join().expect("no panic"))
                .sum::<io::Result<u64>>()
        })?;
        Ok(bytes as f64 / 1e9 / start.elapsed().as_secs_f64())
    }

    /// A rate, `absent` or `fails`.
    fn peer_rate(&self, peer: &str) -> Result<String> {
        let mut script = python();
        script.args(["benches/remote_peers.py", peer, &self.server.endpoint()]);
        script.args(self.objects.iter().map(|(key, _)| key));
        answer_of(script.args(["--seconds", &self.args.seconds.to_string()]))
    }
}

/// What `ncfeed bench --json` reports.
fn bench(args: &Args, path: &Path, options: &[&str]) -> Result<Value> {
    let mut command = ncfeed_command()?;
    command.args(["bench", "--json", "--var", "v", "--device", &args.device.to_string()]);
    let output = command.args(options).arg(path).stderr(Stdio::inherit()).output()?;
    serde_json::from_slice(&output.stdout).map_err(|_| "`ncfeed bench` failed".into())
}

/// The fetched bytes include those of the scan.
pub fn bench_behind(args: &Args, server: &Server, path: &str, options: &[&str]) -> Result<Run> {
    let endpoint = format!("--storage=endpoint={}", server.endpoint());
    let options = [&[&*endpoint, "--storage=anonymous=true"], options].concat();
    server.take_bytes_sent();
    let report = bench(args, path.as_ref(), &options)?;
    server.take_requests();
    Ok(Run { report, fetched_bytes: server.take_bytes_sent() })
}

fn get_range(
    input: &mut BufReader<TcpStream>,
    key: &str,
    range: &Range<u64>,
    buffer: &mut [u8],
) -> io::Result<()> {
    let request = format!(
        "GET /bucket/{key} HTTP/1.1\r\nRange: bytes={}-{}\r\n\r\n",
        range.start,
        range.end - 1
    );
    input.get_mut().write_all(request.as_bytes())?;
    let mut line = String::new();
    while input.read_line(&mut line)? > "\r\n".len() {
        line.clear();
    }
    for start in range.clone().step_by(buffer.len()) {
        let len = buffer.len().min((range.end - start) as usize);
        input.read_exact(&mut buffer[..len])?;
    }
    Ok(())
}

pub fn storage(server: &Server) -> Result<StorageOptions> {
    Ok(StorageOptions::default().set("endpoint", server.endpoint())?.set("anonymous", "true")?)
}

pub fn measure_opening(args: &Args, targets: &mut Targets) -> Result<()> {
    println!(
        "\n| objects | scan, s | requests | `index`, s | index, MB | opening the index, s | requests |"
    );
    println!("|--:|{}", "--:|".repeat(6));
    let mut seconds_from_index = Vec::new();
    for (name, files) in [("archive", ARCHIVE_FILES), ("archive-tenfold", 10 * ARCHIVE_FILES)] {
        let folder = args.dir.join(name);
        run_generator("benches/archives.py", &folder, &folder, &[&files.to_string()])?;
        crate::opening::warm(&folder)?;
        let server = Server::with_link(&folder, LINK);
        let builder = Series::builder().storage(storage(&server)?);
        // Seconds until the files are known to be on one grid, and the number of requests.
        let timed = |open: &dyn Fn() -> ncfeed::Result<Series>| -> Result<(f64, usize)> {
            let start = Instant::now();
            let series = open()?;
            series.check("v")?;
            let is_whole = series.steps("v")?.between(..).len() == files;
            let outcome = (start.elapsed().as_secs_f64(), server.take_requests().len());
            is_whole.then_some(outcome).ok_or(format!("{name}: its times are wrong").into())
        };
        let scratch = tempfile::tempdir_in(&args.dir)?;
        let index = scratch.path().join("archive.ncfeed");
        let (scan_seconds, scan_requests) = timed(&|| builder.clone().open(["s3://bucket/"]))?;
        let (index_seconds, _) = timed(&|| builder.clone().index(["s3://bucket/"], &index))?;
        let runs = (0..args.runs.get()).map(|_| timed(&|| builder.clone().open([&index])));
        let (mut seconds, requests): (Vec<_>, Vec<_>) = runs.collect::<Result<_>>()?;
        let requests: usize = requests.iter().sum();
        let seconds = median(&mut seconds);
        let megabytes = index.metadata()?.len() as f64 / 1e6;
        println!(
            "| {files} | {scan_seconds:.1} | {scan_requests} | {index_seconds:.1} | {megabytes:.1} | {seconds:.3} | {requests} |"
        );
        if files == ARCHIVE_FILES {
            targets.under("seconds to scan 4,400 objects", 20.0, scan_seconds);
        }
        targets.exactly(&format!("requests to open the index of {name}"), 0, requests as u64);
        seconds_from_index.push(seconds);
    }
    targets.under("seconds to open the index of 4,400 objects", 0.5, seconds_from_index[0]);
    targets.under("seconds to open the index of 44,000 objects", 5.0, seconds_from_index[1]);
    Ok(())
}
