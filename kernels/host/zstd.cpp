// Runs the zstd kernel on the CPU, for tests/integration/zstd/.
#include "zstd.hpp"

int main() { return decompress_stdin(zstd_on_cpu); }
