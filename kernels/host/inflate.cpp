// Runs the inflate kernel on the CPU, for tests/integration/inflate/.
//
// For each chunk, reads from stdin four words (the input and output lengths, the position of the Fletcher-32
// and the shuffle width) and then the input. Writes to stdout the status as a word, and then the output if
// the status is INFLATED.
#include <memory>

#include "cuda.hpp"
#include "../inflate.cuh"

int main() {
    u32 header[4];
    for (u32 number = 0; std::fread(header, sizeof header, 1, stdin) == 1; number++) {
        // No more is allocated than the kernel may touch, and inputs start at every alignment.
        const u32 input_len = header[0], output_len = header[1];
        const u32 misalignment = number / 2 % 4;
        const std::unique_ptr<u8[]> input(new u8[(misalignment + input_len + 3) / 4 * 4]);
        const std::unique_ptr<u8[]> output(new u8[output_len]);
        if (std::fread(input.get() + misalignment, 1, input_len, stdin) != input_len) return 1;

        InflateJob job = {input.get() + misalignment, output.get(), input_len, output_len,
                          Fletcher32(header[2]), header[3], UNTOUCHED, 0};
        fibers::run([&] { inflate(&job); }, number % 2);
        std::fwrite(&job.status, sizeof job.status, 1, stdout);
        if (job.status == INFLATED) std::fwrite(output.get(), 1, output_len, stdout);
    }
    return std::fflush(stdout) != 0;
}
