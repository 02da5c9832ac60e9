// The zstd kernel on the CPU, as one call for targets/zstd.rs.
#include "../../kernels/host/zstd.hpp"

extern "C" bool zstd_on_host(const u8* stored, u32 len, u8* out, u32 out_len, u32 blosc_streams, u32 bit_planes, u32 variant) {
    return zstd_on_cpu({len, out_len, blosc_streams, bit_planes}, stored, out, variant);
}
