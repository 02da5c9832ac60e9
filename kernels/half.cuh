// The 16-bit float.
#pragma once
#include "types.cuh"

// A stored 16-bit float. It is compared and unpacked as a float, which holds it exactly.
struct Half {
    u16 bits;
    __device__ operator float() const {
        float value;
        asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
        return value;
    }
};
