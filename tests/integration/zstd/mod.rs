//! The zstd kernel gives what libzstd gives: on a GPU, and from the same source on the CPU under sanitizers.

mod corpus;
mod features;
mod frames;
mod loads;
mod writer;

use std::collections::BTreeSet;

use crate::support::shim::on_both_kernels;
use crate::support::streams::{Kernel, compare_with_cpu, mutation_count, on_gpu, through_the_shim};

on_both_kernels!(
    every_level_is_decompressed_with_and_without_shuffle,
    every_kind_of_block_literals_and_table_is_decompressed,
    matches_reach_through_many_blocks,
    what_blosc_writes_is_decompressed,
    sequences_of_every_length_and_repeat_offset_are_decompressed,
    frames_follow_one_another_with_any_header,
    a_frame_that_breaks_a_rule_is_refused,
    a_valid_frame_beyond_the_limits_is_refused,
    no_mutated_frame_is_accepted_that_libzstd_refuses,
);

fn assert_all_decompress(kernel: Kernel<'_>, chunks: &[ncfeed::testing::StoredStreams]) {
    assert_eq!(compare_with_cpu(kernel, chunks), chunks.len());
}

fn every_level_is_decompressed_with_and_without_shuffle(kernel: Kernel<'_>) {
    assert_all_decompress(kernel, &frames::at_every_level());
}

fn every_kind_of_block_literals_and_table_is_decompressed(kernel: Kernel<'_>) {
    let chunks = frames::of_every_kind();
    let used: BTreeSet<_> = chunks.iter().flat_map(|chunk| features::of(&chunk.bytes)).collect();
    assert_eq!(Vec::from_iter(features::all().difference(&used)), [] as [&String; 0]);
    assert_all_decompress(kernel, &chunks);
}

fn matches_reach_through_many_blocks(kernel: Kernel<'_>) {
    assert_all_decompress(kernel, &frames::with_far_matches());
}

fn what_blosc_writes_is_decompressed(kernel: Kernel<'_>) {
    let chunks = frames::from_blosc();
    assert!(chunks.iter().any(|chunk| chunk.bit_planes.is_some()));
    assert_all_decompress(kernel, &chunks);
}

fn sequences_of_every_length_and_repeat_offset_are_decompressed(kernel: Kernel<'_>) {
    assert_all_decompress(kernel, &frames::with_every_sequence());
}

fn frames_follow_one_another_with_any_header(kernel: Kernel<'_>) {
    assert_all_decompress(kernel, &frames::with_every_header());
}

fn a_frame_that_breaks_a_rule_is_refused(kernel: Kernel<'_>) {
    assert_eq!(compare_with_cpu(kernel, &frames::invalid()), 0);
}

fn a_valid_frame_beyond_the_limits_is_refused(kernel: Kernel<'_>) {
    let [within, beyond] = frames::at_the_limits();
    assert_all_decompress(kernel, &within);
    assert!(beyond.iter().all(|chunk| chunk.decompress_on_cpu().is_some()));
    assert!(kernel(&beyond).iter().all(Option::is_none));
}

/// libzstd accepts some frames that RFC 8878 forbids, such as a Huffman stream with bits left over.
fn no_mutated_frame_is_accepted_that_libzstd_refuses(kernel: Kernel<'_>) {
    let chunks = frames::mutated(mutation_count(3000));
    let mut accepted = 0;
    for (number, (actual, chunk)) in kernel(&chunks).into_iter().zip(&chunks).enumerate() {
        assert!(actual.is_none() || actual == chunk.decompress_on_cpu(), "chunk {number}");
        accepted += usize::from(actual.is_some());
    }
    assert!(accepted > chunks.len() / 10 && accepted < chunks.len() * 9 / 10, "{accepted}");
}
