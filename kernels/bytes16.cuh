// The widest unit in which a thread reads or writes memory.
#pragma once
#include "types.cuh"

struct alignas(16) Bytes16 {
    u32 words[4];

    __device__ static Bytes16& at(u8* address) { return *reinterpret_cast<Bytes16*>(address); }
    __device__ u32 byte(u32 index) const { return words[index / 4] >> 8 * (index % 4) & 0xff; }
};
