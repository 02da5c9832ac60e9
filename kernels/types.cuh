// Types and constants that all kernels share.
#pragma once

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i64 = long long;

// Element types, numbered as `DType` in src/element.rs.
enum DType : u32 { I8, U8, I16, U16, I32, U32, I64, U64, F32, F64, F16, BF16 };

// Kernels are launched with thread blocks of this size, unless they say otherwise. Must match src/device/backend.rs.
constexpr u32 THREADS = 256;
