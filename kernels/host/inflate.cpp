// Runs the inflate kernel on the CPU, for tests/integration/inflate/.
//
// For each chunk it reads four words (the two lengths, the place of the Fletcher-32 and the width) and
// the input. It writes the status as a word, and then the output if that is INFLATED.
#include <memory>

#include "cuda.hpp"
#include "../inflate.cuh"

int main() {
    u32 words[4];
    for (u32 number = 0; std::fread(words, sizeof words, 1, stdin) == 1; number++) {
        // No more is allocated than the kernel may touch, and inputs start at every alignment.
        const u32 input_len = words[0], output_len = words[1], skew = number / 2 % 4;
        const std::unique_ptr<u8[]> input(new u8[(skew + input_len + 3) / 4 * 4]), output(new u8[output_len]);
        if (std::fread(input.get() + skew, 1, input_len, stdin) != input_len) return 1;

        InflateJob job = {input.get() + skew, output.get(), input_len, output_len, Fletcher32(words[2]), words[3], UNTOUCHED, 0};
        fibers::run([&] { inflate(&job); }, number % 2);
        std::fwrite(&job.status, sizeof job.status, 1, stdout);
        if (job.status == INFLATED) std::fwrite(output.get(), 1, output_len, stdout);
    }
    return std::fflush(stdout) != 0;
}
