//! LZ4 and zstd on the GPU: their kernels beside nvCOMP, and the choice between the CPU and the GPU.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use ncfeed::testing::{StoredStreams, StreamCompressor, StreamsAlone, stored_ranges};
use ncfeed::{Inflate, Series};

use crate::cores::{self, FEW};
use crate::defaults::{median_of, run_command};
use crate::limits::chunk_files;
use crate::peers::{answer_of, cell};
use crate::targets::Targets;
use crate::workloads::Workload;
use crate::{Args, Result, median, medians, playing, python};

const BATCH_BYTES: usize = 1_000_000_000;
const LAUNCHES: usize = 5;
/// On frames that are longer than this, the zstd kernel's target is twice nvCOMP's rate.
const LONG_FRAME_BYTES: usize = 1 << 20;

pub fn measure_kernels(args: &Args, targets: &mut Targets) -> Result<()> {
    println!("\n| series | unit, kB | ratio | kernel | nvCOMP 6 |\n|---|--:|--:|--:|--:|");
    for workload in &args.workloads {
        let Some(compressor) = workload.compressor() else { continue };
        let name = &workload.name;
        let batch = first_streams(workload, workload.prepare(args)?)?;
        let bytes: usize = batch.iter().map(|streams| streams.len).sum();
        let stored_bytes: usize = batch.iter().map(|streams| streams.bytes.len()).sum();
        let rate = bytes as f64 / 1e9 / kernel_seconds(args, &batch)?;
        let nvcomp = nvcomp_rate(compressor, &batch)?;
        let ratio = bytes as f64 / stored_bytes as f64;
        let kilobytes = batch[0].len / 1000;
        println!("| {name} | {kilobytes} | {ratio:.2} | {} | {} |", cell(rate), cell(&nvcomp));
        if let (StreamCompressor::Zstd, Ok(nvcomp)) = (compressor, nvcomp.parse::<f64>()) {
            let target = if batch[0].len > LONG_FRAME_BYTES { 2.0 } else { 1.0 };
            targets.at_least(&format!("{name}: kernel / nvCOMP"), target, rate / nvcomp);
        }
    }
    Ok(())
}

/// The first chunks or Blosc blocks, taken round and round, that decompress to [`BATCH_BYTES`].
fn first_streams(workload: &Workload, path: &Path) -> Result<Vec<StoredStreams>> {
    let series = Series::open(path)?;
    let variable = series.variable("v")?;
    let chunk_bytes = 4 * variable.chunks().ok_or("it has no chunks")?.iter().product::<usize>();
    let zstd_chunk = |bytes| StoredStreams::of_chunk(StreamCompressor::Zstd, bytes, chunk_bytes);
    let mut all = Vec::new();
    if !workload.is_zarr() {
        let files = series.paths().map(File::open).collect::<std::io::Result<Vec<_>>>()?;
        for range in stored_ranges(&series, "v", usize::MAX)? {
            let mut bytes = vec![0; (range.bytes.end - range.bytes.start) as usize];
            files[range.file].read_exact_at(&mut bytes, range.bytes.start)?;
            all.push(zstd_chunk(bytes));
        }
    } else if variable.filters() == ["blosc"] {
        for object in chunk_files(&path.join("v"))? {
            all.extend(blosc_blocks(&fs::read(object)?));
        }
    } else {
        for object in chunk_files(&path.join("v"))? {
            all.push(zstd_chunk(fs::read(object)?));
        }
    }
    let mut bytes = 0;
    let is_needed = |streams: &&StoredStreams| {
        let is_needed = bytes < BATCH_BYTES;
        bytes += streams.len;
        is_needed
    };
    let batch: Vec<_> = all.iter().cycle().take_while(is_needed).cloned().collect();
    if batch.is_empty() { Err("it has no chunks that a kernel takes".into()) } else { Ok(batch) }
}

/// Of a chunk, or of the chunks with which a shard starts.
fn blosc_blocks(mut object: &[u8]) -> Vec<StoredStreams> {
    const FRAME_LEN_POSITION: usize = 12;
    let mut blocks = Vec::new();
    while let Some(of_frame) = StoredStreams::of_blosc_frame(object) {
        blocks.extend(of_frame);
        let frame_len: u32 = bytemuck::pod_read_unaligned(&object[FRAME_LEN_POSITION..][..4]);
        object = &object[frame_len as usize..];
    }
    blocks
}

/// Of one launch. The CPU checks the last chunk.
fn kernel_seconds(args: &Args, batch: &[StoredStreams]) -> Result<f64> {
    let mut launch = StreamsAlone::new(&args.device, batch)?;
    let seconds = (0..LAUNCHES).map(|_| Ok(launch.run()?.as_secs_f64()));
    let seconds = median(&mut seconds.collect::<Result<Vec<_>>>()?);
    let results = launch.results()?;
    let expected = batch.last().map(StoredStreams::decompress_on_cpu);
    match results.iter().all(Option::is_some) && results.last() == expected.as_ref() {
        true => Ok(seconds),
        false => Err("the kernel disagrees with the CPU".into()),
    }
}

/// nvCOMP gets the streams that are as long as the first. Those that Blosc has stored cost it nothing.
fn nvcomp_rate(compressor: StreamCompressor, batch: &[StoredStreams]) -> Result<String> {
    let stream_len =
        |streams: &StoredStreams| streams.len / usize::from(streams.blosc_streams.unwrap_or(1));
    let len = stream_len(&batch[0]);
    let file = tempfile::NamedTempFile::new()?;
    let mut writer = BufWriter::new(file.as_file());
    for streams in batch.iter().filter(|streams| stream_len(streams) == len) {
        if streams.blosc_streams.is_none() {
            writer.write_all(&(streams.bytes.len() as u32).to_le_bytes())?;
        }
        writer.write_all(&streams.bytes)?;
    }
    writer.flush()?;
    let codec = match compressor {
        StreamCompressor::Lz4 => "LZ4",
        StreamCompressor::Zstd => "Zstd",
    };
    answer_of(
        python().args(["benches/nvcomp_streams.py", codec, &len.to_string()]).arg(file.path()),
    )
}

pub fn compare_choices(args: &Args, targets: &mut Targets) -> Result<()> {
    let names = args.names(|workload| workload.compressor().is_some());
    println!("\n| series | cores | auto | cpu | gpu |\n|---|--:|--:|--:|--:|");
    for (name, is_held) in names.iter().flat_map(|name| [(name, false), (name, true)]) {
        let path = args.folder(name)?;
        let rate = |choice: usize| {
            let options = ["--inflate", &Inflate::ALL[choice].to_string()];
            Ok(median_of(&[run_command(args, &path, "v", &options)?], "gb_per_s"))
        };
        let [auto, cpu, gpu] = cores::within(is_held, || medians(args, rate))?;
        let cores = if is_held { FEW } else { std::thread::available_parallelism()?.get() };
        println!("| {name} | {cores} | {auto:.1} | {cpu:.1} | {gpu:.1} |");
        let what = format!("{name} on {cores} cores: auto / the better choice");
        targets.at_least(&what, 0.9, auto / cpu.max(gpu));
    }
    playing::measure_seeks(args, &names, targets)
}
