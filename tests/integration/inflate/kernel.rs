//! The inflate kernel gives what libdeflate gives: on a GPU, and from the same source on the CPU under
//! AddressSanitizer and UndefinedBehaviorSanitizer.

use ncfeed::Device;
use ncfeed::testing::{InflateAlone, Status, StoredChunk, WorkSplit};

use super::streams::{self, Cases};
use crate::support::shim::on_both_kernels;

/// A chunk's bytes, or its status.
type Outcomes = Vec<Result<Vec<u8>, u32>>;
type Kernel<'a> = &'a dyn Fn(&[StoredChunk]) -> Outcomes;

on_both_kernels!(
    every_level_and_strategy_inflates,
    unusual_codes_and_matches_inflate,
    false_headers_change_nothing,
    a_front_is_inflated_whatever_follows_it,
    fletcher32_is_verified_wherever_it_lies,
    a_stream_that_breaks_a_rule_is_refused,
    mutated_streams_get_libdeflates_verdict,
    endless_empty_blocks_are_left_to_the_cpu,
    a_long_stream_that_one_warp_would_measure_is_left_to_the_cpu,
);

fn on_gpu(gpu: &Device, test: fn(Kernel<'_>)) {
    test(&|chunks| on(gpu, chunks));
    for split in SPLITS {
        test(&|chunks| with_split(gpu, chunks, split));
    }
}

/// The host back end calls libdeflate.
fn on(device: &Device, chunks: &[StoredChunk]) -> Outcomes {
    with_split(device, chunks, WorkSplit::for_chunks_up_to(1 << 20))
}

fn with_split(device: &Device, chunks: &[StoredChunk], split: WorkSplit) -> Outcomes {
    let mut batch = InflateAlone::new(device, chunks, split).unwrap();
    batch.run().unwrap();
    batch.results().unwrap()
}

/// Tiny stretches and spans give short streams many of both. The shim varies them by itself.
const SPLITS: [WorkSplit; 2] = [
    WorkSplit { stretch_bytes: 4096, span_bytes: 40_000 },
    WorkSplit { stretch_bytes: 700, span_bytes: 1008 },
];

fn wanted_len(chunk: &StoredChunk) -> usize {
    chunk.wanted.unwrap_or(chunk.inflated)
}

fn through_the_shim(chunks: &[StoredChunk]) -> Outcomes {
    run_shim(chunks).0
}

/// Also returns, for each chunk, how many stretches after the first were adopted.
fn run_shim(chunks: &[StoredChunk]) -> (Outcomes, Vec<u32>) {
    let record = |chunk: &StoredChunk| {
        let words = [
            chunk.bytes.len(),
            chunk.inflated,
            wanted_len(chunk),
            chunk.fletcher32 as usize,
            chunk.width,
        ];
        [bytemuck::cast_slice(&words.map(|word| word as u32)), &chunk.bytes[..]].concat()
    };
    let input: Vec<u8> = chunks.iter().flat_map(record).collect();
    let output = crate::support::shim::run("inflate", &input);
    let mut rest = &output[..];
    let outcome = |chunk: &StoredChunk| {
        let [status, adopted]: [u32; 2] =
            bytemuck::pod_read_unaligned(rest.split_off(..8).unwrap());
        let is_inflated = status == Status::Inflated as u32;
        let bytes = is_inflated.then(|| rest.split_off(..wanted_len(chunk)).unwrap().to_vec());
        (bytes.ok_or(status), adopted)
    };
    chunks.iter().map(outcome).unzip()
}

/// Returns the status of each chunk. Of two faults in one chunk, either may be found first.
fn compare(kernel: Kernel<'_>, cases: Cases) -> Vec<u32> {
    let (names, chunks): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
    let (actual, expected) = (kernel(&chunks), on(&Device::host(), &chunks));
    assert_eq!(actual.len(), chunks.len());
    for ((name, actual), expected) in names.iter().zip(&actual).zip(&expected) {
        let [own, other] = [actual, expected].map(|outcome| outcome.as_ref().map(Vec::len));
        assert!(actual.as_ref().ok() == expected.as_ref().ok(), "{name}: {own:?}, not {other:?}");
        assert_ne!(actual, &Err(0), "{name} has no status");
    }
    actual.into_iter().map(|outcome| outcome.err().unwrap_or(Status::Inflated as u32)).collect()
}

fn count(statuses: &[u32], status: Status) -> usize {
    statuses.iter().filter(|&&own| own == status as u32).count()
}

#[track_caller]
fn assert_all(statuses: Vec<u32>, status: Status) {
    assert!(!statuses.is_empty() && count(&statuses, status) == statuses.len(), "{statuses:?}");
}

fn every_level_and_strategy_inflates(kernel: Kernel<'_>) {
    assert_all(compare(kernel, streams::compressed()), Status::Inflated);
}

fn unusual_codes_and_matches_inflate(kernel: Kernel<'_>) {
    assert_all(compare(kernel, streams::unusual()), Status::Inflated);
}

fn false_headers_change_nothing(kernel: Kernel<'_>) {
    assert_all(compare(kernel, streams::nested()), Status::Inflated);
}

fn a_front_is_inflated_whatever_follows_it(kernel: Kernel<'_>) {
    let whole: Vec<_> = streams::long().into_iter().map(|(_, chunk)| chunk).collect();
    let mut fronts = Vec::new();
    let mut expected = Outcomes::new();
    for (chunk, bytes) in whole.iter().zip(on(&Device::host(), &whole)) {
        let bytes = bytes.unwrap();
        for wanted in [1, 4096, 70_001] {
            let mut front = StoredChunk { wanted: Some(wanted), ..chunk.clone() };
            // This spoils the Adler-32.
            *front.bytes.last_mut().unwrap() ^= 1;
            fronts.push(front);
            expected.push(Ok(bytes[..wanted].to_vec()));
        }
    }
    let mut cut_short = StoredChunk { wanted: Some(900_000), ..whole[0].clone() };
    cut_short.bytes.truncate(100_000);
    fronts.push(cut_short);
    expected.push(Err(Status::BadStream as u32));
    assert!(kernel(&fronts) == expected);
}

/// A search that finds nothing would still give the right bytes, but with one warp for a chunk.
/// A GPU machine skips the tests that need the shim by their module's name.
mod only_shim {
    use super::*;

    #[test]
    fn the_search_finds_a_true_start_in_nearly_every_stretch() {
        for (name, chunk) in streams::long() {
            // The shim gives its first chunk stretches of 64 kB.
            let whole_stretches = chunk.bytes.len() >> 16;
            let (outcomes, adopted) = run_shim(&[chunk]);
            assert!(outcomes[0].is_ok(), "{name}");
            assert!(
                adopted[0] as usize + 2 >= whole_stretches,
                "{name}: {adopted:?} of {whole_stretches}"
            );
        }
    }
}

fn fletcher32_is_verified_wherever_it_lies(kernel: Kernel<'_>) {
    let as_old_hdf5_wrote_it = |sum: &mut [u8; 4]| *sum = [sum[1], sum[0], sum[3], sum[2]];
    assert_all(compare(kernel, streams::summed(|_| ())), Status::Inflated);
    assert_all(compare(kernel, streams::summed(as_old_hdf5_wrote_it)), Status::Inflated);
    assert_all(compare(kernel, streams::summed(|sum| sum[0] ^= 1)), Status::BadFletcher32);
    assert_all(compare(kernel, streams::summed(|sum| sum[3] ^= 0x80)), Status::BadFletcher32);
}

fn a_stream_that_breaks_a_rule_is_refused(kernel: Kernel<'_>) {
    let mut statuses = compare(kernel, streams::invalid());
    assert_all(statuses.split_off(statuses.len() - 3), Status::WrongSize);
    assert_all(statuses, Status::BadStream);
}

fn endless_empty_blocks_are_left_to_the_cpu(kernel: Kernel<'_>) {
    let chunks = [1000, 100_000].map(streams::empty_blocks);
    assert_eq!(kernel(&chunks), [Ok(vec![]), Err(Status::TooSlow as u32)]);
    assert_eq!(on(&Device::host(), &chunks), [Ok(vec![]), Ok(vec![])]);
}

fn a_long_stream_that_one_warp_would_measure_is_left_to_the_cpu(kernel: Kernel<'_>) {
    let chunks = [8_500_000, 200_000].map(streams::without_findable_headers);
    let expected = on(&Device::host(), &chunks);
    assert!(expected.iter().all(Result::is_ok));
    assert!(kernel(&chunks) == [Err(Status::TooSlow as u32), expected[1].clone()]);
}

/// `NCFEED_MUTATIONS` asks for another number of them.
fn mutated_streams_get_libdeflates_verdict(kernel: Kernel<'_>) {
    let mutations = std::env::var("NCFEED_MUTATIONS").map_or(4000, |own| own.parse().unwrap());
    let statuses = compare(kernel, streams::mutated(mutations));
    for status in [Status::Inflated, Status::BadStream, Status::WrongSize, Status::BadFletcher32] {
        assert!(count(&statuses, status) > 0, "no mutation is {status:?}");
    }
}
