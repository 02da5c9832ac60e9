// The LZ4 kernel on the CPU, as one call for targets/lz4.rs.
#include "../../kernels/host/lz4.hpp"

extern "C" bool lz4_on_host(const StreamsDescription* chunk, const u8* stored, u8* out, u32 variant) {
    return lz4_on_cpu(*chunk, stored, out, variant);
}
