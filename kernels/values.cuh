// Reads an element of a field of any type as the value that it stands for.
//
// The host version in src/ops/values.rs gives the same bits.
#pragma once
#include "half.cuh"
#include "types.cuh"

// Must match the layout in src/ops/values.rs.
struct Values {
    const void* elements;
    double sentinel;
    double low, high, spacing;  // of a quantised field
    u32 max_code;               // of a quantised field, or 0
    DType dtype;
};
static_assert(sizeof(Values) == 48);

template <typename T>
__device__ T element_as(const Values& values, u64 index) {
    return static_cast<const T*>(values.elements)[index];
}

__device__ inline double read_element(const Values& values, u64 index) {
    switch (values.dtype) {
        case I8: return element_as<signed char>(values, index);
        case U8: return element_as<u8>(values, index);
        case I16: return element_as<short>(values, index);
        case U16: return element_as<u16>(values, index);
        case I32: return element_as<int>(values, index);
        case U32: return element_as<u32>(values, index);
        case I64: return element_as<i64>(values, index);
        case U64: return element_as<u64>(values, index);
        case F32: return element_as<float>(values, index);
        case F64: return element_as<double>(values, index);
        case F16: return float(element_as<Half>(values, index));
        default: return __uint_as_float(u32(element_as<u16>(values, index)) << 16);
    }
}

// NaN for a missing value.
__device__ inline double read_value(const Values& values, u64 index) {
    const double element = read_element(values, index);
    if (element == values.sentinel) return NAN;
    if (values.max_code == 0) return element;
    if (element == values.max_code) return values.high;
    return __dadd_rn(values.low, __dmul_rn(element - 1, values.spacing));
}
