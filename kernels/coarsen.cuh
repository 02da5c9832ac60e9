// Averages boxes of a volume, leaving out missing values. The host version in src/ops/coarsen.rs adds them in the
// same order, and gives the same bits.
#pragma once
#include "half.cuh"
#include "types.cuh"

// Must match the layout in src/ops/coarsen.rs. The triples are depth, height and width.
struct CoarsenArgs {
    const void* values;
    void* means;
    u64 volumes;  // how many of `shape` follow one another
    u64 shape[3], factors[3], coarse_shape[3];
    u64 missing_bits;
    DType dtype;
    u32 unused;
};
static_assert(sizeof(CoarsenArgs) == 112);

namespace coarsening {

template <typename Bits>
__device__ double value_of(Bits bits, DType dtype) {
    if (dtype == F64) return __longlong_as_double(bits);
    if (dtype == F32) return __uint_as_float(bits);
    if (dtype == BF16) return __uint_as_float(u32(bits) << 16);
    if (dtype == F16) return float(Half{u16(bits)});
    return bits;
}

// Each rounding is to the nearest, with ties to even.
__device__ inline u64 bits_of(double mean, DType dtype) {
    if (dtype == F64) return __double_as_longlong(mean);
    const u32 single = __float_as_uint(float(mean));
    if (dtype == F32) return single;
    if (dtype == BF16) return (single + 0x7fff + (single >> 16 & 1)) >> 16;
    if (dtype != F16) return __double2uint_rn(mean);
    u16 half;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(float(mean)));
    return half;
}

template <typename Bits>
__device__ void average_box(const CoarsenArgs& args, u64 box) {
    u64 start[3], end[3], rest = box;
    for (int axis = 2; axis >= 0; axis--) {
        start[axis] = rest % args.coarse_shape[axis] * args.factors[axis];
        end[axis] = min(start[axis] + args.factors[axis], args.shape[axis]);
        rest /= args.coarse_shape[axis];
    }
    double sum = 0, count = 0;
    for (u64 z = start[0]; z < end[0]; z++) {
        for (u64 y = start[1]; y < end[1]; y++) {
            const u64 row_index = (rest * args.shape[0] + z) * args.shape[1] + y;
            const Bits* const row = static_cast<const Bits*>(args.values) + row_index * args.shape[2];
            for (u64 x = start[2]; x < end[2]; x++) {
                const double value = value_of(row[x], args.dtype);
                if (row[x] == args.missing_bits || isnan(value)) continue;
                sum += value;
                count += 1;
            }
        }
    }
    const double mean = sum / count;
    static_cast<Bits*>(args.means)[box] = isnan(mean) ? args.missing_bits : bits_of(mean, args.dtype);
}

}  // namespace coarsening

// A thread for each box.
extern "C" __global__ void __launch_bounds__(THREADS) coarsen(const CoarsenArgs args) {
    const u64 box = u64(blockIdx.x) * THREADS + threadIdx.x;
    if (box >= args.volumes * args.coarse_shape[0] * args.coarse_shape[1] * args.coarse_shape[2]) return;
    switch (args.dtype) {
        case U8: return coarsening::average_box<u8>(args, box);
        case F32: return coarsening::average_box<u32>(args, box);
        case F64: return coarsening::average_box<u64>(args, box);
        default: return coarsening::average_box<u16>(args, box);
    }
}
