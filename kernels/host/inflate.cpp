// Runs the inflate kernel on the CPU, for tests/integration/inflate/.
//
// For each chunk, reads a `ChunkDescription` and then the input from stdin. Writes to stdout an `Outcome`,
// and then the wanted output if the status is INFLATED.
#include "inflate.hpp"

int main() {
    ChunkDescription chunk;
    for (u32 number = 0; std::fread(&chunk, sizeof chunk, 1, stdin) == 1; number++) {
        // One byte more, so that neither is ever null.
        std::vector<u8> input(chunk.input_len + 1), output(chunk.wanted_len + 1);
        if (std::fread(input.data(), 1, chunk.input_len, stdin) != chunk.input_len) return 1;
        const Outcome outcome = inflate_on_cpu(chunk, input.data(), output.data(), number);
        std::fwrite(&outcome, sizeof outcome, 1, stdout);
        if (outcome.status == INFLATED) std::fwrite(output.data(), 1, chunk.wanted_len, stdout);
    }
    return std::fflush(stdout) != 0;
}
