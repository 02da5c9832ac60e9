//! What the tests of remote files share.

use std::collections::BTreeSet;
use std::fs;
use std::ops::Range;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use ncfeed::{
    Device, Frames, FramesBuilder, Output, Result, Series, SeriesBuilder, StorageOptions,
};

use super::server::{Request, Server};
use crate::support::{Folder, PATIENCE, Random, Spec, cli, load, numbered};

/// Options for `endpoint`, with no credentials unless `pairs` give them. Nor does it hedge, because a
/// hedge on a busy machine would be counted.
pub fn storage(endpoint: &str, pairs: &[&str]) -> StorageOptions {
    let base = StorageOptions::default().set("endpoint", endpoint).unwrap();
    ["hedge=false"].iter().chain(pairs).fold(base, |options, pair| options.set_pair(pair).unwrap())
}

pub fn anonymous(server: &Server, pairs: &[&str]) -> SeriesBuilder {
    Series::builder().storage(storage(&server.endpoint(), &[&["anonymous=true"], pairs].concat()))
}

pub fn open(server: &Server, url: &str) -> Result<Series> {
    anonymous(server, &[]).open([url])
}

/// All steps of `v`.
pub fn read(series: &Series) -> Result<Vec<f32>> {
    load(series, "v", Output::F32, &Device::host())
}

pub fn frames(series: &Series) -> FramesBuilder {
    Frames::builder(series).variables(["v"]).device(Device::host()).threads(2)
}

/// The values of each step that is played, in the order of the steps.
pub fn play(builder: FramesBuilder) -> Result<Vec<f32>> {
    let mut steps = Vec::new();
    for window in builder.build()? {
        let frame = &window?[0];
        steps.push((frame.step(), frame.field("v")?.to_vec::<f32>()?));
    }
    steps.sort_by_key(|(step, _)| *step);
    Ok(steps.into_iter().flat_map(|(_, values)| values).collect())
}

/// Files of 4 steps of 8 levels, with a chunk of 64 kB for each level that hardly compresses. Also returns
/// the values.
pub fn large_series(files: usize) -> (Folder, Vec<f32>) {
    const SHAPE: [usize; 4] = [4, 8, 128, 128];
    let folder = Folder::new();
    let file_len = SHAPE.iter().product();
    let mut random = Random(1);
    let values: Vec<f32> = (0..files * file_len).map(|_| random.below(1 << 24) as f32).collect();
    for (file, values) in values.chunks(file_len).enumerate() {
        let spec = Spec::new(&SHAPE).first_hour(4 * file).deflate(&[1, 1, 128, 128]);
        spec.dimensions(["time", "lev", "y", "x"])
            .write(&folder.join(&format!("{file}.nc")), values);
    }
    (folder, values)
}

/// Puts a classic file with two steps from `first_hour` on at `name`, as an upload does: all at once.
pub fn upload(folder: &Folder, name: &str, first_hour: usize, numbered_as: Range<usize>) {
    let spec = Spec::new(&[2, 4, 8]).first_hour(first_hour).format(crate::support::Format::Cdf2);
    fs::rename(spec.write(&folder.join(".upload"), &numbered(numbered_as)), folder.join(name))
        .unwrap();
}

/// The ranges that were asked for. A hedge repeats one.
pub fn distinct_ranges(requests: Vec<Request>) -> BTreeSet<(String, u64, u64)> {
    let ranges = requests.into_iter().filter_map(|request| Some((request.key, request.range?)));
    ranges.map(|(key, range)| (key, range.start, range.end)).collect()
}

pub fn distinct_bytes(requests: Vec<Request>) -> u64 {
    distinct_ranges(requests).iter().map(|(_, start, end)| end - start).sum()
}

/// The command, with none of this machine's credentials and with `home` for its home.
pub fn command(line: &str, home: &Path) -> Command {
    let mut command = cli::command(line);
    let kept = ["PATH", "LD_LIBRARY_PATH", "HDF5_USE_FILE_LOCKING"];
    command.env_clear().envs(std::env::vars().filter(|(name, _)| kept.contains(&&**name)));
    command.env("HOME", home);
    command
}

#[track_caller]
pub fn wait_until(what: &str, condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "it never happened that {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}
