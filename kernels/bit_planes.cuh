// Turns the bit planes of Blosc's bit shuffle into byte planes, as src/codec/shuffle.rs does on the CPU.
#pragma once
#include "types.cuh"

// Exchanges the bits that `corners` marks with those `shift` places above them.
__device__ inline u64 swap_bits(u64 matrix, u64 corners, u32 shift) {
    const u64 difference = (matrix ^ matrix >> shift) & corners;
    return matrix ^ (difference | difference << shift);
}

// By all threads of a thread block. `len` is a multiple of 8 times `width`, and `byte_planes` is aligned.
__device__ inline void join_bit_planes(const u8* bit_planes, u8* byte_planes, u32 len, u32 width) {
    const u32 groups_in_plane = len / width / 8;
#pragma unroll 2
    for (u32 group = threadIdx.x; group < len / 8; group += blockDim.x) {
        const u32 plane = group / groups_in_plane;
        const u8* const first_bits = bit_planes + 7 * plane * groups_in_plane + group;
        u64 matrix = 0;
#pragma unroll
        for (u32 bit = 0; bit < 8; bit++) matrix |= u64(first_bits[bit * groups_in_plane]) << 8 * bit;
        matrix = swap_bits(matrix, 0x00aa00aa00aa00aa, 7);
        matrix = swap_bits(matrix, 0x0000cccc0000cccc, 14);
        reinterpret_cast<u64*>(byte_planes)[group] = swap_bits(matrix, 0xf0f0f0f0, 28);
    }
}
