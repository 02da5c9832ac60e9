// The LZ4 kernel on the CPU, as one call for targets/lz4.rs.
#include "../../kernels/host/lz4.hpp"

extern "C" bool lz4_on_host(const u8* stored, u32 len, u8* out, u32 out_len, u32 blosc_streams, u32 bit_planes, u32 variant) {
    return lz4_on_cpu({len, out_len, blosc_streams, bit_planes}, stored, out, variant);
}
