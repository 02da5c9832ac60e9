// On a GPU: the caller's streams, and graph capture.
#include <cuda_runtime.h>

#include <vector>

#include "check.h"

#define CUDA(call) CHECK((call) == cudaSuccess)

__global__ void copy_slowly(const char *from, char *to, size_t bytes) {
    for (long long start = clock64(); clock64() - start < 400'000'000;) {}
    for (size_t at = threadIdx.x; at < bytes; at += blockDim.x) to[at] = from[at];
}

static ncfeed_lease *load(ncfeed_buffer *buffer, size_t file) {
    ncfeed_lease *lease;
    OK(ncfeed_buffer_load_file(buffer, file, 0, nullptr));
    OK(ncfeed_buffer_handle(buffer, 0, NCFEED_WAIT, &lease));
    return lease;
}

// Whether a kernel on `used` sees the next load, when ncfeed was told of `named`.
static bool is_overwritten(ncfeed_buffer *buffer, cudaStream_t named, cudaStream_t used) {
    ncfeed_lease *lease = load(buffer, 0);
    auto view = NCFEED_INIT(ncfeed_view);
    OK(ncfeed_lease_view(lease, nullptr, named, &view));
    std::vector<char> expected(view.bytes), seen(view.bytes);
    OK(ncfeed_lease_read(lease, nullptr, expected.data(), view.bytes, nullptr));
    char *copy;
    CUDA(cudaMalloc(&copy, view.bytes));

    copy_slowly<<<1, 256, 0, used>>>(static_cast<const char *>(view.data), copy, view.bytes);
    OK(ncfeed_lease_release(lease));
    CHECK(cudaStreamQuery(used) == cudaErrorNotReady);
    OK(ncfeed_lease_release(load(buffer, 1)));
    CUDA(cudaDeviceSynchronize());
    CUDA(cudaMemcpy(seen.data(), copy, view.bytes, cudaMemcpyDeviceToHost));
    CUDA(cudaFree(copy));
    return seen != expected;
}

static void loading_goes_on_through_capture(ncfeed_buffer *buffer, cudaStream_t stream) {
    ncfeed_lease *lease = load(buffer, 0), *other;
    auto view = NCFEED_INIT(ncfeed_view);
    OK(ncfeed_lease_view(lease, nullptr, stream, &view));
    CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    FAILS(ncfeed_lease_view(lease, nullptr, stream, &view), NCFEED_INVALID_ARGUMENT, "captured");
    FAILS(ncfeed_lease_release(lease), NCFEED_INVALID_ARGUMENT, "under capture");
    OK(ncfeed_buffer_load_file(buffer, 1, 1, nullptr));
    OK(ncfeed_buffer_handle(buffer, 1, NCFEED_WAIT, &other));
    OK(ncfeed_lease_release(other));
    cudaGraph_t graph;
    CUDA(cudaStreamEndCapture(stream, &graph));
    CUDA(cudaGraphDestroy(graph));
    OK(ncfeed_lease_release(lease));
}

int main() {
    ncfeed_series *series = open_series("data/packed", nullptr);
    auto options = NCFEED_INIT(ncfeed_load_options);
    options.device = "cuda:0";
    ncfeed_buffer *buffer;
    OK(ncfeed_buffer_new(series, &options, nullptr, &buffer));
    cudaStream_t stream;
    CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));

    for (cudaStream_t same : {stream, cudaStream_t{}, cudaStreamLegacy, cudaStreamPerThread}) {
        CHECK(!is_overwritten(buffer, same, same));
    }
    CHECK(is_overwritten(buffer, nullptr, stream));  // So the check above can fail.
    loading_goes_on_through_capture(buffer, stream);

    CUDA(cudaStreamDestroy(stream));
    ncfeed_buffer_free(buffer);
    ncfeed_series_free(series);
    puts("streams: passed");
}
