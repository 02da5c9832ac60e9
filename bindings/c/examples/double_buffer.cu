// The mean of each file, with two slots: one loads while a kernel reads the other.
//
//   double_buffer [PATH VARIABLE]
//
// The host never waits for a kernel. It releases each slot and requests its next load immediately, and ncfeed
// delays that load until the kernel has run.
#include <cuda_runtime.h>
#include <ncfeed.h>

#include <cstdio>
#include <memory>
#include <stdexcept>
#include <vector>

namespace {

constexpr size_t SLOTS = 2;

struct Total {
    double sum;
    unsigned long long count;
};

__global__ void accumulate(const float *values, size_t len, Total *total) {
    Total partial = {0, 0};
    for (size_t index = blockIdx.x * blockDim.x + threadIdx.x; index < len; index += gridDim.x * blockDim.x) {
        if (!isnan(values[index])) partial = {partial.sum + values[index], partial.count + 1};
    }
    atomicAdd(&total->sum, partial.sum);
    atomicAdd(&total->count, partial.count);
}

void check(ncfeed_status status) {
    if (status < 0) throw std::runtime_error(ncfeed_error_message());
}

void check(cudaError_t status) {
    if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

template <typename T, typename Free>
std::unique_ptr<T, Free> make_guard(T *handle, Free free) {
    return {handle, free};
}

void run(const char *path, const char *variable) {
    ncfeed_series *series;
    check(ncfeed_series_open(&path, 1, nullptr, &series));
    auto series_guard = make_guard(series, ncfeed_series_free);

    auto load = NCFEED_INIT(ncfeed_load_options);
    load.variables = &variable;
    load.variable_count = 1;
    load.device = "cuda:0";
    auto options = NCFEED_INIT(ncfeed_buffer_options);
    options.slots = SLOTS;
    ncfeed_buffer *buffer;
    check(ncfeed_buffer_new(series, &load, &options, &buffer));
    auto buffer_guard = make_guard(buffer, ncfeed_buffer_free);
    auto info = NCFEED_INIT(ncfeed_buffer_info);
    check(ncfeed_buffer_describe(buffer, &info));

    cudaStream_t stream;
    check(cudaSetDevice(info.device));
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    auto stream_guard = make_guard(stream, cudaStreamDestroy);
    Total *totals;
    const size_t bytes = info.files * sizeof(Total);
    check(cudaMalloc(&totals, bytes));
    auto totals_guard = make_guard(totals, cudaFree);
    check(cudaMemsetAsync(totals, 0, bytes, stream));

    for (size_t file = 0; file < SLOTS && file < info.files; file++) {
        check(ncfeed_buffer_load_file(buffer, file, file, nullptr));
    }
    for (size_t file = 0; file < info.files; file++) {
        ncfeed_lease *lease;
        check(ncfeed_buffer_handle(buffer, file % SLOTS, NCFEED_WAIT, &lease));
        auto lease_guard = make_guard(lease, ncfeed_lease_release);
        auto view = NCFEED_INIT(ncfeed_view);
        check(ncfeed_lease_view(lease, variable, stream, &view));
        const auto *values = static_cast<const float *>(view.data);
        accumulate<<<128, 256, 0, stream>>>(values, view.bytes / sizeof(float), totals + file);
        check(cudaGetLastError());

        lease_guard.reset();
        if (file + SLOTS < info.files) {
            check(ncfeed_buffer_load_file(buffer, file + SLOTS, file % SLOTS, nullptr));
        }
    }

    std::vector<Total> results(info.files);
    check(cudaMemcpyAsync(results.data(), totals, bytes, cudaMemcpyDeviceToHost, stream));
    check(cudaStreamSynchronize(stream));
    Total overall = {0, 0};
    for (size_t file = 0; file < info.files; file++) {
        std::printf("file %zu: mean %.4f\n", file, results[file].sum / results[file].count);
        overall = {overall.sum + results[file].sum, overall.count + results[file].count};
    }
    std::printf("%s over %zu files: mean %.4f\n", variable, info.files, overall.sum / overall.count);
}

}  // namespace

int main(int argc, char **argv) {
    try {
        run(argc > 1 ? argv[1] : "data/storm", argc > 2 ? argv[2] : "T");
    } catch (const std::exception &error) {
        std::fprintf(stderr, "error: %s\n", error.what());
        return 1;
    }
}
