// Runs the LZ4 kernel on the CPU, for tests/integration/lz4/.
#include "lz4.hpp"

int main() { return decompress_stdin(lz4_on_cpu); }
