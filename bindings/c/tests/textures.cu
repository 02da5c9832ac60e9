// On a GPU: copies into pitched memory and CUDA arrays, and the coarsener. The host back end is the reference.
#include <cuda_runtime.h>

#include <ncfeed.hpp>

#include "check.h"

#define CUDA(call) CHECK((call) == cudaSuccess)
#define REFUSED(call, words) FAILS(call, NCFEED_INVALID_ARGUMENT, words)

using Bytes = std::vector<unsigned char>;

static const char *const GPU = "cuda:0";
static const size_t BOX[] = {2, 4, 5};
constexpr size_t ROWS = LEVELS * LATS, ROW_BYTES = LONS * sizeof(float);
constexpr unsigned char UNTOUCHED = 0xa5;

__global__ void hold_up() {
    for (long long start = clock64(); clock64() - start < 400'000'000;) {}
}

__global__ void copy_bytes(const unsigned char *from, unsigned char *to, size_t count) {
    for (size_t at = threadIdx.x; at < count; at += blockDim.x) to[at] = from[at];
}

static ncfeed::Frames frames_of(const char *device, const char *output, size_t memory = 0) {
    const ncfeed::Series storm = ncfeed::open({"data/storm"});
    const auto channel = ncfeed::make<ncfeed::Channel>(ncfeed_channel_new, "T", nullptr);
    if (*output == 'u') OK(ncfeed_channel_range(channel, 200, 327));
    ncfeed_channel *const channels[] = {channel};
    auto load = NCFEED_INIT(ncfeed_load_options);
    load.device = device, load.output = output, load.channels = channels, load.channel_count = 1;
    load.memory = memory;
    return ncfeed::make<ncfeed::Frames>(ncfeed_frames_new, storm, &load, nullptr);
}

static Bytes next_bytes(ncfeed_frames *frames) {
    const ncfeed::Lease frame = ncfeed::next(frames);
    return ncfeed::read<unsigned char>(ncfeed_lease_read, frame, nullptr);
}

static Bytes next_means_on_host(ncfeed_frames *frames) {
    const auto coarsener = ncfeed::make<ncfeed::Coarsener>(ncfeed_coarsener_new, "host", nullptr, BOX, 3);
    const ncfeed::Lease frame = ncfeed::next(frames);
    OK(ncfeed_coarsener_coarsen(coarsener, frame, nullptr, nullptr));
    return ncfeed::read<unsigned char>(ncfeed_coarsener_read, coarsener);
}

static Bytes download(const void *memory, size_t count, cudaStream_t stream) {
    Bytes bytes(count);
    CUDA(cudaMemcpyAsync(bytes.data(), memory, count, cudaMemcpyDeviceToHost, stream));
    CUDA(cudaStreamSynchronize(stream));
    return bytes;
}

// A CUDA array of one channel, with its target.
struct Texture {
    cudaArray_t array;
    cudaExtent extent;
    size_t element_bytes;
    ncfeed::CopyTarget target;

    Texture(cudaExtent extent, int bits, cudaChannelFormatKind kind) : extent(extent), element_bytes(bits / 8) {
        const cudaChannelFormatDesc format = cudaCreateChannelDesc(bits, 0, 0, 0, kind);
        CUDA(cudaMalloc3DArray(&array, &format, extent));
        target = ncfeed::make<ncfeed::CopyTarget>(ncfeed_copy_target_cuda_array, GPU, array);
    }

    ~Texture() {
        target.reset();
        CUDA(cudaFreeArray(array));
    }

    Bytes download(cudaStream_t stream) const {
        const size_t row_bytes = extent.width * element_bytes;
        Bytes bytes(row_bytes * extent.height * extent.depth);
        cudaMemcpy3DParms copy = {};
        copy.srcArray = array, copy.extent = extent, copy.kind = cudaMemcpyDeviceToHost;
        copy.dstPtr = make_cudaPitchedPtr(bytes.data(), row_bytes, extent.width, extent.height);
        CUDA(cudaMemcpy3DAsync(&copy, stream));
        CUDA(cudaStreamSynchronize(stream));
        return bytes;
    }
};

static void the_uuid_is_that_of_the_runtime() {
    cudaDeviceProp properties;
    CUDA(cudaGetDeviceProperties(&properties, 0));
    CHECK(!memcmp(ncfeed::device_uuid(GPU).value().data(), properties.uuid.bytes, NCFEED_UUID_SIZE));
}

// The budget holds only some frames, and the stream is held up, so a slot that is reused too early shows.
static void frames_arrive_in_pitched_memory_in_stream_order(cudaStream_t stream) {
    const ncfeed::Frames frames = frames_of(GPU, "f32", 1 << 20), reference = frames_of("host", "f32");
    unsigned char *memory, *snapshots;
    size_t pitch;
    CUDA(cudaMallocPitch(&memory, &pitch, ROW_BYTES, ROWS));
    const size_t bytes = pitch * ROWS;
    CUDA(cudaMalloc(&snapshots, STEPS * bytes));
    CUDA(cudaMemsetAsync(memory, UNTOUCHED, bytes, stream));
    auto target = ncfeed::make<ncfeed::CopyTarget>(ncfeed_copy_target_memory, GPU, memory, bytes, pitch);
    for (size_t step = 0; step < STEPS; step++) {
        const ncfeed::Lease frame = ncfeed::next(frames);
        if (step == 0) hold_up<<<1, 1, 0, stream>>>();
        OK(ncfeed_lease_copy_into(frame, "T", target, stream));
        if (step == 0) CHECK(cudaStreamQuery(stream) == cudaErrorNotReady);
        CUDA(cudaMemcpyAsync(snapshots + step * bytes, memory, bytes, cudaMemcpyDeviceToDevice, stream));
    }
    for (size_t step = 0; step < STEPS; step++) {
        const Bytes values = next_bytes(reference);
        Bytes expected(bytes, UNTOUCHED);
        for (size_t row = 0; row < ROWS; row++) memcpy(&expected[row * pitch], &values[row * ROW_BYTES], ROW_BYTES);
        CHECK(download(snapshots + step * bytes, bytes, stream) == expected);
    }
    target.reset();
    CUDA(cudaFree(memory));
    CUDA(cudaFree(snapshots));
}

static void frames_and_means_arrive_in_arrays(const char *output, int bits, cudaChannelFormatKind kind,
                                              cudaStream_t stream) {
    const ncfeed::Frames frames = frames_of(GPU, output), reference = frames_of("host", output);
    const Texture fine(make_cudaExtent(LONS, LATS, LEVELS), bits, kind), coarse(make_cudaExtent(10, 10, 3), bits, kind);
    // It runs on another stream than the copies, which must wait for it.
    const auto coarsener = ncfeed::make<ncfeed::Coarsener>(ncfeed_coarsener_new, GPU, nullptr, BOX, 3);
    const ncfeed::Lease first = ncfeed::next(frames), second = ncfeed::next(frames);
    const Bytes values = next_bytes(reference), means = next_means_on_host(reference);
    OK(ncfeed_lease_copy_into(first, nullptr, fine.target, stream));
    hold_up<<<1, 1>>>();
    OK(ncfeed_coarsener_coarsen(coarsener, second, nullptr, nullptr));
    OK(ncfeed_coarsener_copy_into(coarsener, coarse.target, stream));
    CHECK(fine.download(stream) == values && coarse.download(stream) == means);
    CHECK(ncfeed::read<unsigned char>(ncfeed_coarsener_read, coarsener) == means);

    REFUSED(ncfeed_lease_copy_into(first, nullptr, coarse.target, stream), "10 wide, 10 high and 3 deep");
    REFUSED(ncfeed_coarsener_copy_into(coarsener, fine.target, stream), "48 wide, 37 high and 6 deep");
    const ncfeed::Frames doubles = frames_of(GPU, "f64");
    const ncfeed::Lease of_another_type = ncfeed::next(doubles), on_host = ncfeed::next(reference);
    REFUSED(ncfeed_lease_copy_into(of_another_type, nullptr, fine.target, stream), "the values are f64");
    REFUSED(ncfeed_lease_copy_into(on_host, nullptr, fine.target, stream), "on host, but the target is on cuda:0");
    CHECK(fine.download(stream) == values && coarse.download(stream) == means);
}

// The second result is larger, so the coarsener gives up the memory that the first kernel has yet to read.
static void a_kernel_reads_the_means_on_the_coarseners_stream(cudaStream_t stream) {
    constexpr size_t CAPACITY = FRAME * sizeof(float);
    const char *const outputs[] = {"u8", "f32"};
    const ncfeed::Frames frames[] = {frames_of(GPU, outputs[0]), frames_of(GPU, outputs[1])};
    const ncfeed::Lease leases[] = {ncfeed::next(frames[0]), ncfeed::next(frames[1])};
    unsigned char *copies;
    CUDA(cudaMalloc(&copies, 2 * CAPACITY));
    auto coarsener = ncfeed::make<ncfeed::Coarsener>(ncfeed_coarsener_new, GPU, stream, BOX, 3);
    for (size_t at = 0; at < 2; at++) {
        const ncfeed_view view = ncfeed::coarsen(coarsener, leases[at], nullptr);
        hold_up<<<1, 1, 0, stream>>>();
        copy_bytes<<<1, 256, 0, stream>>>(static_cast<const unsigned char *>(view.data), copies + at * CAPACITY, view.bytes);
    }
    coarsener.reset();
    for (size_t at = 0; at < 2; at++) {
        const ncfeed::Frames reference = frames_of("host", outputs[at]);
        const Bytes means = next_means_on_host(reference);
        CHECK(download(copies + at * CAPACITY, means.size(), stream) == means);
    }
    CUDA(cudaFree(copies));
}

static void ordinary_memory_and_a_captured_stream_are_refused(cudaStream_t stream) {
    Bytes on_host(50'000);
    ncfeed_copy_target *target;
    REFUSED(ncfeed_copy_target_memory(GPU, on_host.data(), on_host.size(), 0, &target), "the GPU cannot use");

    const ncfeed::Frames frames = frames_of(GPU, "f32");
    const ncfeed::Lease frame = ncfeed::next(frames);
    const Texture texture(make_cudaExtent(LONS, LATS, LEVELS), 32, cudaChannelFormatKindFloat);
    CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    REFUSED(ncfeed_lease_copy_into(frame, nullptr, texture.target, stream), "captured");
    cudaGraph_t graph;
    CUDA(cudaStreamEndCapture(stream, &graph));
    CUDA(cudaGraphDestroy(graph));
}

int main() {
    cudaStream_t stream;
    CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    the_uuid_is_that_of_the_runtime();
    for (cudaStream_t each : {stream, cudaStream_t{}, cudaStreamPerThread}) {
        frames_arrive_in_pitched_memory_in_stream_order(each);
        a_kernel_reads_the_means_on_the_coarseners_stream(each);
    }
    frames_and_means_arrive_in_arrays("f32", 32, cudaChannelFormatKindFloat, stream);
    frames_and_means_arrive_in_arrays("f16", 16, cudaChannelFormatKindFloat, stream);
    frames_and_means_arrive_in_arrays("u8", 8, cudaChannelFormatKindUnsigned, stream);
    ordinary_memory_and_a_captured_stream_are_refused(stream);
    CUDA(cudaStreamDestroy(stream));
    puts("textures: passed");
}
