//! The LZ4 kernel gives what the CPU gives: on a GPU, and from the same source on the CPU under sanitizers.

mod streams;

use crate::support::shim::on_both_kernels;
use crate::support::streams::{
    Kernel, Outcomes, compare_with_cpu, mutation_count, on_gpu, through_the_shim,
};

on_both_kernels!(
    what_blosc_writes_is_decompressed,
    sequences_of_every_shape_are_decompressed,
    a_stream_that_breaks_a_rule_is_refused,
    mutated_streams_get_the_cpus_verdict,
);

fn what_blosc_writes_is_decompressed(kernel: Kernel<'_>) {
    let chunks = streams::from_blosc();
    assert!(chunks.iter().any(|chunk| chunk.bit_planes.is_some()));
    assert!(chunks.iter().any(|chunk| chunk.blosc_streams == Some(8)));
    assert_eq!(compare_with_cpu(kernel, &chunks), chunks.len());
}

fn sequences_of_every_shape_are_decompressed(kernel: Kernel<'_>) {
    let (chunks, expected): (Vec<_>, Vec<_>) = streams::of_every_shape().into_iter().unzip();
    assert!(kernel(&chunks) == expected.into_iter().map(Some).collect::<Outcomes>());
}

fn a_stream_that_breaks_a_rule_is_refused(kernel: Kernel<'_>) {
    assert_eq!(compare_with_cpu(kernel, &streams::invalid()), 0);
}

fn mutated_streams_get_the_cpus_verdict(kernel: Kernel<'_>) {
    let mutations = mutation_count(2000);
    let valid = compare_with_cpu(kernel, &streams::mutated(mutations));
    assert!(valid > mutations / 10 && valid < mutations * 9 / 10, "{valid} are valid");
}
