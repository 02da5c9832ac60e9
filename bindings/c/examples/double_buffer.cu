// The mean of each file, with two slots: one loads while a kernel reads the other.
//
//   double_buffer [PATH VARIABLE]
//
// The host never waits for a kernel. It releases each slot and asks for its next load at once, and
// ncfeed holds that load back until the kernel has run.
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

__global__ void add_up(const float *values, size_t len, Total *total) {
    Total own = {0, 0};
    for (size_t at = blockIdx.x * blockDim.x + threadIdx.x; at < len; at += gridDim.x * blockDim.x) {
        if (!isnan(values[at])) own = {own.sum + values[at], own.count + 1};
    }
    atomicAdd(&total->sum, own.sum);
    atomicAdd(&total->count, own.count);
}

void check(ncfeed_status status) {
    if (status < 0) throw std::runtime_error(ncfeed_error_message());
}

void check(cudaError_t status) {
    if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

template <typename T, typename Free>
std::unique_ptr<T, Free> owning(T *handle, Free free) {
    return {handle, free};
}

void run(const char *path, const char *variable) {
    ncfeed_series *series;
    check(ncfeed_series_open(&path, 1, nullptr, &series));
    auto own_series = owning(series, ncfeed_series_free);

    auto load = NCFEED_INIT(ncfeed_load_options);
    load.variables = &variable;
    load.variable_count = 1;
    load.device = "cuda:0";
    auto options = NCFEED_INIT(ncfeed_buffer_options);
    options.slots = SLOTS;
    ncfeed_buffer *buffer;
    check(ncfeed_buffer_new(series, &load, &options, &buffer));
    auto own_buffer = owning(buffer, ncfeed_buffer_free);
    auto info = NCFEED_INIT(ncfeed_buffer_info);
    check(ncfeed_buffer_describe(buffer, &info));

    cudaStream_t stream;
    check(cudaSetDevice(info.device));
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    auto own_stream = owning(stream, cudaStreamDestroy);
    Total *totals;
    const size_t bytes = info.files * sizeof(Total);
    check(cudaMalloc(&totals, bytes));
    auto own_totals = owning(totals, cudaFree);
    check(cudaMemsetAsync(totals, 0, bytes, stream));

    for (size_t file = 0; file < SLOTS && file < info.files; file++) {
        check(ncfeed_buffer_load_file(buffer, file, file, nullptr));
    }
    for (size_t file = 0; file < info.files; file++) {
        ncfeed_lease *lease;
        check(ncfeed_buffer_handle(buffer, file % SLOTS, NCFEED_WAIT, &lease));
        auto own_lease = owning(lease, ncfeed_lease_release);
        auto view = NCFEED_INIT(ncfeed_view);
        check(ncfeed_lease_view(lease, variable, stream, &view));
        const auto *values = static_cast<const float *>(view.data);
        add_up<<<128, 256, 0, stream>>>(values, view.bytes / sizeof(float), totals + file);
        check(cudaGetLastError());

        own_lease.reset();
        if (file + SLOTS < info.files) {
            check(ncfeed_buffer_load_file(buffer, file + SLOTS, file % SLOTS, nullptr));
        }
    }

    std::vector<Total> results(info.files);
    check(cudaMemcpyAsync(results.data(), totals, bytes, cudaMemcpyDeviceToHost, stream));
    check(cudaStreamSynchronize(stream));
    Total all = {0, 0};
    for (size_t file = 0; file < info.files; file++) {
        std::printf("file %zu: mean %.4f\n", file, results[file].sum / results[file].count);
        all = {all.sum + results[file].sum, all.count + results[file].count};
    }
    std::printf("%s over %zu files: mean %.4f\n", variable, info.files, all.sum / all.count);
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
