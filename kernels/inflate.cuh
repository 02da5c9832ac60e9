// Inflates a batch of zlib streams (RFC 1950) and verifies them, with a thread block for each.
//
// It is fast because nothing but a block's header is decoded by one thread: see inflate/blocks.cuh for
// the Huffman codes, and inflate/output.cuh for the matches. That takes several times the work of a
// serial decoder, and in return a few dozen large chunks keep pace with the bus. It needs no memory
// but its output and 41 kB of shared memory.
//
// Any bytes are safe. It reads only the aligned words that hold the input, writes only the output,
// and ends in a time that the output's length bounds. It accepts the streams that libdeflate accepts,
// unless they are cut into far more blocks than a compressor makes. host/inflate.cpp runs it on a CPU.
#pragma once
#include "inflate/blocks.cuh"

enum Fletcher32 : u32 { NO_FLETCHER32, ENDS_INPUT, ENDS_OUTPUT };

// `Job` in src/load/inflate/kernel.rs. Both lengths are below 2^27.
struct InflateJob {
    const u8* input;
    u8* output;  // aligned to 16
    u32 input_len, output_len;
    Fletcher32 fletcher32;
    u32 width;  // of the elements that the output is shuffled by, or 1
    Status status;
    u32 unused;
};
static_assert(sizeof(InflateJob) == 40);

__device__ inline Status inflate_stream(const u8* bytes, u32 len, Output& output, Workshop& shop) {
    constexpr u32 HEADER_BYTES = 2, ADLER32_BYTES = 4, DEFLATE = 8, LARGEST_WINDOW = 7, HAS_DICTIONARY = 1 << 5;
    if (len < HEADER_BYTES + ADLER32_BYTES) return BAD_STREAM;
    const u32 method = bytes[0], flags = bytes[1];
    if ((method << 8 | flags) % 31 || method % 16 != DEFLATE || method / 16 > LARGEST_WINDOW || flags & HAS_DICTIONARY) {
        return BAD_STREAM;
    }
    const Input input(bytes, len);
    Blocks blocks(input, input.start + 8 * HEADER_BYTES, output, shop);
    if (const Status status = blocks.decode_all(); status != INFLATED) return status;
    const u32 trailer = (blocks.position + 7) / 8 * 8;
    if (trailer + 8 * ADLER32_BYTES > input.end) return BAD_STREAM;
    if (blocks.produced != output.len) return WRONG_SIZE;
    output.finish();
    const u32 stored = __byte_perm(Bits(input, trailer).peek(), 0, 0x0123);
    return output.adler.total(output.len, shop.group) == stored ? INFLATED : BAD_STREAM;
}

__device__ inline Status inflate_chunk(const InflateJob& job, Workshop& shop) {
    const auto is_sound = [&](const u8* bytes, u32 len, u32 width) {
        return len >= 4 && fletcher32_holds(bytes, len, width, shop.group);
    };
    Output output(shop.cells, job.output, job.output_len);
    __syncthreads();
    const bool is_wrapped = job.fletcher32 == ENDS_INPUT;
    if (is_wrapped && !is_sound(job.input, job.input_len, 1)) return BAD_FLETCHER32;
    const Status status = inflate_stream(job.input, job.input_len - (is_wrapped ? 4 : 0), output, shop);
    if (status != INFLATED || job.fletcher32 != ENDS_OUTPUT) return status;
    return is_sound(job.output, job.output_len, job.width) ? INFLATED : BAD_FLETCHER32;
}

// Four blocks share a multiprocessor. With fewer registers for more of them, each is slower.
extern "C" __global__ void __launch_bounds__(THREADS, 4) inflate(InflateJob* jobs) {
    __shared__ Workshop shop;
    const Status status = inflate_chunk(jobs[blockIdx.x], shop);
    if (threadIdx.x == 0) jobs[blockIdx.x].status = status;
}
