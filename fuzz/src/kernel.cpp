// The inflate kernel on the CPU, as one call for targets/inflate.rs.
#include <memory>

#include "../../kernels/host/cuda.hpp"
#include "../../kernels/inflate.cuh"

// `variant` chooses the input's alignment, and the order in which threads run.
extern "C" u32 inflate_on_host(const u8* stored, u32 len, u8* out, u32 out_len, u32 fletcher32, u32 width, u32 variant) {
    // The sanitizer then sees any read beyond the aligned words that hold the input.
    const u32 skew = variant / 2 % 4;
    const auto words = std::make_unique<u8[]>((skew + len + 3) / 4 * 4), aligned = std::make_unique<u8[]>(out_len);
    std::copy_n(stored, len, words.get() + skew);
    InflateJob job = {words.get() + skew, aligned.get(), len, out_len, Fletcher32(fletcher32), width, UNTOUCHED, 0};
    fibers::run([&] { inflate(&job); }, variant % 2);
    std::copy_n(aligned.get(), out_len, out);
    return job.status;
}
