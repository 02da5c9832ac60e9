// The inflate kernel on the CPU, as one call for targets/inflate.rs.
#include "../../kernels/host/inflate.hpp"

extern "C" u32 inflate_on_host(const u8* stored, u32 len, u8* out, u32 out_len, u32 fletcher32, u32 width, u32 variant) {
    const ChunkDescription chunk = {len, out_len, out_len, Fletcher32Position(fletcher32), width};
    return inflate_on_cpu(chunk, stored, out, variant).status;
}
