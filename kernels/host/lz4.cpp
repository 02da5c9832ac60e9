// Runs the LZ4 kernel on the CPU, for tests/integration/lz4/.
//
// For each chunk, reads an `Lz4Description` and then the input from stdin. Writes to stdout a byte that says
// whether the chunk gave its output, and if so, that output.
#include "lz4.hpp"

int main() {
    Lz4Description chunk;
    for (u32 number = 0; std::fread(&chunk, sizeof chunk, 1, stdin) == 1; number++) {
        // One byte more, so that neither is ever null.
        std::vector<u8> input(chunk.input_len + 1), output(chunk.output_len + 1);
        if (std::fread(input.data(), 1, chunk.input_len, stdin) != chunk.input_len) return 1;
        const bool is_whole = lz4_on_cpu(chunk, input.data(), output.data(), number);
        std::putchar(is_whole);
        if (is_whole) std::fwrite(output.data(), 1, chunk.output_len, stdout);
    }
    return std::fflush(stdout) != 0;
}
