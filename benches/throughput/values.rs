//! How hard a series' values are to inflate: libdeflate's rate on one core, and deflate's tokens.

use std::time::Duration;

use libdeflater::Decompressor;
use ncfeed::Series;
use ncfeed::testing::StoredChunk;

use crate::absences::Absences;
use crate::limits::{CHECKSUM_BYTES, Stored};
use crate::tokens::TokenCounts;
use crate::{Args, Result};

/// The sample is the chunks that inflate to about this much, spread over the series.
const SAMPLE_BYTES: usize = 32 << 20;

struct Sample {
    chunks: Vec<StoredChunk>,
    tokens: TokenCounts,
    /// The least CPU time in which libdeflate has inflated the chunks.
    fastest: Duration,
}

pub fn measure(args: &Args) -> Result<()> {
    let mut samples = Vec::new();
    for workload in &args.workloads {
        let series = Series::open(workload.prepare(args)?)?;
        samples.push(Sample::read(args, &series, &workload.variable));
    }
    for _ in 0..args.runs.get() {
        for sample in samples.iter_mut().flatten() {
            sample.fastest = sample.fastest.min(time_libdeflate(&sample.chunks)?);
        }
    }

    println!(
        "\n| series | libdeflate, one core | ratio | stored | literals | matches | mean match \
         | bits per token |"
    );
    println!("|---|{}", "--:|".repeat(7));
    let mut absences = Absences::default();
    for (workload, sample) in args.workloads.iter().zip(&samples) {
        let name = &workload.name;
        let rate = sample.as_ref().map(Sample::rate).map_err(ToString::to_string);
        let rate = absences.cell(name, "libdeflate, one core", rate);
        let statistics = sample.as_ref().map(Sample::statistics).unwrap_or_default();
        println!("| {name} | {rate} | {} |", statistics.join(" | "));
    }
    absences.print();
    Ok(())
}

impl Sample {
    fn read(args: &Args, series: &Series, variable: &str) -> Result<Self> {
        let stored = Stored::of_variable(series, variable, &args.device, 0)?;
        stored.check_deflated()?;
        let chunks = stored.spread_chunks(SAMPLE_BYTES)?;
        // This also shows that the streams are valid, which counting their tokens needs.
        let fastest = time_libdeflate(&chunks)?;
        let mut tokens = TokenCounts::default();
        for chunk in &chunks {
            tokens.add_stream(&chunk.bytes);
        }
        Ok(Self { chunks, tokens, fastest })
    }

    /// GB/s of inflated bytes.
    fn rate(&self) -> f64 {
        self.tokens.inflated_bytes() as f64 / 1e9 / self.fastest.as_secs_f64()
    }

    fn statistics(&self) -> [String; 6] {
        let tokens = &self.tokens;
        let inflated = tokens.inflated_bytes();
        let compressed = self.chunks.iter().map(|chunk| chunk.bytes.len()).sum();
        let quotient = |dividend: usize, divisor: usize| dividend as f64 / divisor.max(1) as f64;
        let share = |bytes| format!("{:.1}%", 100.0 * quotient(bytes, inflated));
        [
            format!("{:.2}", quotient(inflated, compressed)),
            share(tokens.stored_bytes),
            share(tokens.literals),
            share(tokens.matched_bytes),
            format!("{:.1}", quotient(tokens.matched_bytes, tokens.matches)),
            format!("{:.1}", quotient(tokens.token_bits, tokens.literals + tokens.matches)),
        ]
    }
}

/// In CPU time, which leaves out the turns of other processes.
fn time_libdeflate(chunks: &[StoredChunk]) -> Result<Duration> {
    let largest = chunks.iter().map(|chunk| chunk.inflated).max().unwrap_or_default();
    // Ones, so that the pages are mapped before the clock starts.
    let mut inflated = vec![1; largest + CHECKSUM_BYTES];
    let mut zlib = Decompressor::new();
    let start = thread_cpu_time();
    for chunk in chunks {
        zlib.zlib_decompress(&chunk.bytes, &mut inflated)?;
    }
    Ok(thread_cpu_time() - start)
}

fn thread_cpu_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call writes only `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
