// The clamp and the logarithm that values may go through before they are normalised.
//
// CUDA's log1p rounds differently from the host's, so it is built from the operations that IEEE 754 rounds
// exactly. src/decode/transform.rs explains the steps, and does the same operations in the same order. They are
// written with intrinsics because nvcc would otherwise fuse multiplies and adds.
#pragma once
#include "types.cuh"

// Must match the layout in src/load/upload/decode_kernel.rs.
struct Transform {
    double low, high;
    u64 takes_log1p;
};

// Not inlined, because the decode kernel would hold a copy for each stored type and each element of a vector.
__device__ __noinline__ double portable_log1p(double x) {
    constexpr u64 SQRT_HALF_BITS = 0x3fe6a09e667f3bcd;
    constexpr double LN_2_HIGH = 0x1.62e42feep-1, LN_2_LOW = 0x1.a39ef35793c76p-33;
    constexpr int TERMS = 10;
    if (x == 0 || x == INFINITY) return x;
    if (!(x > -1)) return x == -1 ? -INFINITY : NAN;

    const double sum = __dadd_rn(1, x);
    const u64 sum_bits = __double_as_longlong(sum);
    const i64 k = i64(sum_bits - SQRT_HALF_BITS) >> 52;
    const double mantissa = __longlong_as_double(sum_bits - (u64(k) << 52));
    const double rounding_error = k >= 2 ? __dsub_rn(1, __dsub_rn(sum, x)) : __dsub_rn(x, __dsub_rn(sum, 1));
    const double f = k == 0 ? x : __dsub_rn(mantissa, 1);
    const double correction = k == 0 ? 0 : __ddiv_rn(rounding_error, sum);

    const double s = __ddiv_rn(f, __dadd_rn(2, f));
    const double square = __dmul_rn(s, s);
    double series = 0;
#pragma unroll
    for (int term = TERMS; term >= 1; term--) series = __dmul_rn(__dadd_rn(series, 2.0 / (2 * term + 1)), square);
    const double half_f_squared = __dmul_rn(__dmul_rn(0.5, f), f);
    const double small_terms = __dadd_rn(__dmul_rn(s, __dadd_rn(half_f_squared, series)),
                                         __dadd_rn(__dmul_rn(double(k), LN_2_LOW), correction));
    return __dadd_rn(__dadd_rn(__dsub_rn(small_terms, half_f_squared), f), __dmul_rn(double(k), LN_2_HIGH));
}

// NaN stays NaN.
__device__ inline double apply(const Transform& transform, double value) {
    value = value < transform.low ? transform.low : value;
    value = value > transform.high ? transform.high : value;
    return transform.takes_log1p ? portable_log1p(value) : value;
}
