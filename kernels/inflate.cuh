// Inflates and verifies zlib streams (RFC 1950), with many thread blocks for each stream.
//
// A serial decoder knows three things that a parallel one must work out: where each token starts, where its
// output goes, and the 32 KiB of output before it. The passes below run in this order, each as one launch over
// all chunks. The first four cut a chunk's input into stretches, and the others cut its output into spans.
//
//   find       guesses where the first deflate block of each stretch starts
//   measure    decodes each stretch without output, and leaves a checkpoint every 256 bits
//   link       follows the stream from its start, adopts the stretches that guessed right, measures the rest
//   place      turns the checkpoints' output positions from relative to absolute
//   emit       decodes each span from its checkpoints, with markers for bytes that it copies from earlier spans
//   windows    resolves the markers in the last 32 KiB of each span, one span after another
//   finish     resolves the other markers, and adds up the Adler-32
//   fletcher   adds up the Fletcher-32
//   verify     compares the checksums
//
// So every token is decoded at least twice, and in return one chunk can fill the GPU. A wrong guess costs time
// and never changes the result.
//
// Any input is safe. The passes read only the aligned words that hold the input, write only the output and the
// workspace, and end in a time that is bounded by the two lengths. Of chunks that are wanted whole, they
// accept those that libdeflate accepts, except for the few that are `TOO_SLOW`. host/ runs them on a CPU.
#pragma once
#include "inflate/checksums.cuh"
#include "inflate/emit.cuh"
#include "inflate/find.cuh"
#include "inflate/link.cuh"
#include "inflate/markers.cuh"

// A thread block for each stretch.
extern "C" __global__ void __launch_bounds__(BlockSearch::SEARCH_THREADS) inflate_find(InflateLaunch launch) {
    __shared__ BlockSearch::SharedMemory shared;
    const Chunk chunk = launch.chunk_of_stretch(blockIdx.x);
    const u32 stretch = blockIdx.x - chunk.job.first_stretch;
    const u32 start = find_first_block(chunk, stretch, shared);
    if (threadIdx.x == 0) chunk.stretches()[stretch] = {start, {start, 0, 0, false}, 0};
}

// A warp for each stretch.
extern "C" __global__ void __launch_bounds__(LANES) inflate_measure(InflateLaunch launch) {
    __shared__ Measurer::SharedMemory shared;
    const Chunk chunk = launch.chunk_of_stretch(blockIdx.x);
    measure_stretch(chunk, blockIdx.x - chunk.job.first_stretch, shared);
}

// A warp for each chunk.
extern "C" __global__ void __launch_bounds__(LANES) inflate_link(InflateLaunch launch) {
    __shared__ Measurer::SharedMemory shared;
    const Chunk chunk = launch.chunk(blockIdx.x);
    const Status status = link_stretches(chunk, shared);
    if (threadIdx.x == 0) chunk.job.status = status;
}

// A thread block for each stretch.
extern "C" __global__ void __launch_bounds__(THREADS) inflate_place(InflateLaunch launch) {
    const Chunk chunk = launch.chunk_of_stretch(blockIdx.x);
    place_checkpoints(chunk, blockIdx.x - chunk.job.first_stretch);
}

// A thread block for each span. Four share a multiprocessor: more would leave each too few registers.
extern "C" __global__ void __launch_bounds__(THREADS, 4) inflate_emit(InflateLaunch launch) {
    __shared__ Emitter::SharedMemory shared;
    const Chunk chunk = launch.chunk_of_span(blockIdx.x);
    if (chunk.job.status != INFLATED) return;
    Emitter(chunk, chunk.span(blockIdx.x - chunk.job.first_span), shared).emit_span();
}

// A thread block of any size for each chunk.
extern "C" __global__ void __launch_bounds__(1024) inflate_windows(InflateLaunch launch) {
    const Chunk chunk = launch.chunk(blockIdx.x);
    if (chunk.is_emitted()) resolve_windows(chunk);
}

// A thread block for each span.
extern "C" __global__ void __launch_bounds__(THREADS) inflate_finish(InflateLaunch launch) {
    __shared__ ThreadBlockSum sum;
    const Chunk chunk = launch.chunk_of_span(blockIdx.x);
    if (!chunk.is_emitted()) return;
    const Span span = chunk.span(blockIdx.x - chunk.job.first_span);
    Adler32 adler32(chunk.job.output_len);
    for (u32 offset = STRIP_CELLS * threadIdx.x; offset < span.len; offset += STRIP_CELLS * THREADS) {
        adler32.add(finish_strip(chunk, span, offset), span.start + offset);
    }
    adler32.add_to(chunk.job.adler32_sums, sum);
}

// A thread block for each span, which takes an equal share of the bytes that the checksum covers.
extern "C" __global__ void __launch_bounds__(THREADS) inflate_fletcher(InflateLaunch launch) {
    __shared__ ThreadBlockSum sum;
    const Chunk chunk = launch.chunk_of_span(blockIdx.x);
    if (!Fletcher32::is_verified(chunk)) return;
    Fletcher32(chunk.job).add_share(blockIdx.x - chunk.job.first_span, chunk.span_count(), sum);
}

// A thread for each chunk.
extern "C" __global__ void __launch_bounds__(THREADS) inflate_verify(InflateLaunch launch) {
    const u32 index = blockIdx.x * THREADS + threadIdx.x;
    if (index >= launch.job_count) return;
    const Chunk chunk = launch.chunk(index);
    InflateJob& job = chunk.job;
    const bool fails_adler32 = chunk.is_wanted_whole() && !Adler32::matches(job);
    if (job.status == INFLATED && (job.has_bad_distance || fails_adler32)) job.status = BAD_STREAM;
    if (Fletcher32::is_verified(chunk) && !Fletcher32(job).matches()) job.status = BAD_FLETCHER32;
}
