// The zstd kernel on the CPU, as one call for targets/zstd.rs.
#include "../../kernels/host/zstd.hpp"

extern "C" bool zstd_on_host(const StreamsDescription* chunk, const u8* stored, u8* out, u32 variant) {
    return zstd_on_cpu(*chunk, stored, out, variant);
}
