// Inflates and verifies zlib streams (RFC 1950), with one thread block for each stream.
//
// The kernel is fast because only the header of a deflate block is decoded serially: see
// inflate/deflate_blocks.cuh for the Huffman codes, and inflate/output.cuh for the matches. That takes
// several times the work of a serial decoder, and in return a few dozen large chunks keep up with PCIe. The
// kernel needs no memory but its output and 41 kB of shared memory.
//
// Any input is safe. The kernel reads only the aligned words that hold the input, writes only the output, and
// ends in a time that is bounded by the output's length. It accepts the streams that libdeflate accepts,
// unless they have far more deflate blocks than a compressor produces. host/inflate.cpp runs it on a CPU.
#pragma once
#include "inflate/deflate_blocks.cuh"

// Whether a chunk has a Fletcher-32 checksum, and whether that ends the compressed or the inflated bytes.
enum Fletcher32 : u32 { NO_FLETCHER32, ENDS_INPUT, ENDS_OUTPUT };

// One chunk to inflate. Must match the layout in src/load/gpu/kernel.rs. Both lengths are below 2^27.
struct InflateJob {
    const u8* input;
    u8* output;  // aligned to 16
    u32 input_len, output_len;
    Fletcher32 fletcher32;
    u32 width;  // the element size if the output is shuffled, or else 1
    Status status;
    u32 unused;
};
static_assert(sizeof(InflateJob) == 40);

__device__ inline Status inflate_stream(const u8* bytes, u32 len, Output& output, SharedMemory& shared) {
    constexpr u32 HEADER_BYTES = 2, ADLER32_BYTES = 4, DEFLATE = 8, MAX_WINDOW_CODE = 7, HAS_DICTIONARY = 1 << 5;
    if (len < HEADER_BYTES + ADLER32_BYTES) return BAD_STREAM;
    const u32 method = bytes[0], flags = bytes[1];
    if ((method << 8 | flags) % 31 || method % 16 != DEFLATE || method / 16 > MAX_WINDOW_CODE ||
        flags & HAS_DICTIONARY) {
        return BAD_STREAM;
    }
    const Input input(bytes, len);
    DeflateDecoder decoder(input, input.start + 8 * HEADER_BYTES, output, shared);
    if (const Status status = decoder.decode_all(); status != INFLATED) return status;
    const u32 trailer = (decoder.position + 7) / 8 * 8;
    if (trailer + 8 * ADLER32_BYTES > input.end) return BAD_STREAM;
    if (decoder.produced != output.len) return WRONG_SIZE;
    output.finish();
    const u32 stored_adler32 = __byte_perm(BitReader(input, trailer).peek(), 0, 0x0123);
    return output.adler.total(output.len, shared.scan) == stored_adler32 ? INFLATED : BAD_STREAM;
}

__device__ inline Status inflate_chunk(const InflateJob& job, SharedMemory& shared) {
    const auto checksum_matches = [&](const u8* bytes, u32 len, u32 width) {
        return len >= 4 && verify_fletcher32(bytes, len, width, shared.scan);
    };
    Output output(shared.cells, job.output, job.output_len);
    __syncthreads();
    const bool input_has_checksum = job.fletcher32 == ENDS_INPUT;
    if (input_has_checksum && !checksum_matches(job.input, job.input_len, 1)) return BAD_FLETCHER32;
    const Status status =
        inflate_stream(job.input, job.input_len - (input_has_checksum ? 4 : 0), output, shared);
    if (status != INFLATED || job.fletcher32 != ENDS_OUTPUT) return status;
    return checksum_matches(job.output, job.output_len, job.width) ? INFLATED : BAD_FLETCHER32;
}

// Four thread blocks share a multiprocessor. Fitting more would leave each fewer registers, and is slower.
extern "C" __global__ void __launch_bounds__(THREADS, 4) inflate(InflateJob* jobs) {
    __shared__ SharedMemory shared;
    const Status status = inflate_chunk(jobs[blockIdx.x], shared);
    if (threadIdx.x == 0) jobs[blockIdx.x].status = status;
}
