/* Copy targets, the coarsener and Vulkan's handles, on the host. textures.cu has the tests for a GPU. */
#include <fcntl.h>
#include <math.h>
#include <pthread.h>
#include <unistd.h>

#include "check.h"

enum { ROWS = LEVELS * LATS, ROW_BYTES = LONS * sizeof(float), PITCH = 256, UNTOUCHED = 0xa5 };
/* The last row needs no padding. */
enum { PITCHED_BYTES = (ROWS - 1) * PITCH + ROW_BYTES };

#define REFUSED(call, words) FAILS(call, NCFEED_INVALID_ARGUMENT, words)

static const char *const T = "T";
static ncfeed_series *storm;

/* "u8" and "u16" have a range. */
static ncfeed_frames *frames_of(const char *output) {
    ncfeed_channel *channel;
    OK(ncfeed_channel_new(T, NULL, &channel));
    if (*output == 'u') OK(ncfeed_channel_range(channel, 200, 327));
    ncfeed_load_options load = NCFEED_INIT(ncfeed_load_options);
    load.device = "host", load.output = output, load.channels = &channel, load.channel_count = 1;
    ncfeed_frames *frames;
    OK(ncfeed_frames_new(storm, &load, NULL, &frames));
    ncfeed_channel_free(channel);
    return frames;
}

static ncfeed_lease *first_frame(const char *output) {
    ncfeed_frames *frames = frames_of(output);
    ncfeed_lease *frame;
    OK(ncfeed_frames_next(frames, NCFEED_WAIT, &frame, 1));
    ncfeed_frames_free(frames);
    return frame;
}

static ncfeed_view view_of(ncfeed_lease *lease) {
    ncfeed_view view = NCFEED_INIT(ncfeed_view);
    OK(ncfeed_lease_view(lease, T, NULL, &view));
    return view;
}

/* On the heap, so that the sanitizer sees any byte beyond them. */
static unsigned char *untouched_bytes(size_t count) {
    return memset(malloc(count), UNTOUCHED, count);
}

static int is_untouched(const unsigned char *bytes, size_t count) {
    while (count && bytes[count - 1] == UNTOUCHED) count--;
    return !count;
}

static ncfeed_copy_target *target_of(void *start, size_t bytes, size_t row_pitch) {
    ncfeed_copy_target *target;
    OK(ncfeed_copy_target_memory("host", start, bytes, row_pitch, &target));
    return target;
}

static void each_frame_arrives_in_pitched_memory_and_the_gaps_are_left_alone(void) {
    unsigned char *memory = untouched_bytes(PITCHED_BYTES);
    ncfeed_copy_target *target = target_of(memory, PITCHED_BYTES, PITCH);
    ncfeed_frames *frames = frames_of("f32");
    ncfeed_lease *frame;
    size_t count = 0;
    for (; ncfeed_frames_next(frames, NCFEED_WAIT, &frame, 1) == NCFEED_OK; count++) {
        const char *expected = view_of(frame).data;
        OK(ncfeed_lease_copy_into(frame, T, target, NULL));
        for (size_t row = ROWS; row--;) {
            CHECK(!memcmp(memory + row * PITCH, expected + row * ROW_BYTES, ROW_BYTES));
            CHECK(row == ROWS - 1 || is_untouched(memory + row * PITCH + ROW_BYTES, PITCH - ROW_BYTES));
        }
        OK(ncfeed_lease_release(frame));
    }
    CHECK(count == STEPS);
    ncfeed_copy_target_free(target), ncfeed_frames_free(frames), free(memory);
}

static void dense_memory_takes_any_type_and_a_run(void) {
    const char *const outputs[] = {"f64", "f16", "u8", "raw"};
    for (size_t at = 0; at < sizeof outputs / sizeof *outputs; at++) {
        ncfeed_frames *frames = frames_of(outputs[at]);
        ncfeed_lease *run;
        OK(ncfeed_frames_next_run(frames, NCFEED_WAIT, 0, &run));
        const ncfeed_view view = view_of(run);
        unsigned char *memory = untouched_bytes(view.bytes);
        ncfeed_copy_target *target = target_of(memory, view.bytes, 0);
        OK(ncfeed_lease_copy_into(run, NULL, target, NULL));
        CHECK(view.rank == 4 && !memcmp(memory, view.data, view.bytes));
        OK(ncfeed_lease_release(run));
        ncfeed_copy_target_free(target), ncfeed_frames_free(frames), free(memory);
    }
}

static void a_copy_that_is_refused_leaves_the_target_as_it_was(void) {
    unsigned char *memory = untouched_bytes(PITCHED_BYTES);
    ncfeed_lease *frame = first_frame("f32"), *batch;
    const struct {
        size_t bytes, row_pitch;
        const char *cause;
    } misfits[] = {
        {PITCHED_BYTES - 1, PITCH, "they need 56768 bytes, but the target has 56767"},
        {PITCHED_BYTES, ROW_BYTES - 1, "a row has 192 bytes, but the target's pitch is 191"},
        {PITCHED_BYTES, SIZE_MAX, "but the target has 56768"},
    };
    for (size_t at = 0; at < sizeof misfits / sizeof *misfits; at++) {
        ncfeed_copy_target *target = target_of(memory, misfits[at].bytes, misfits[at].row_pitch);
        REFUSED(ncfeed_lease_copy_into(frame, T, target, NULL), misfits[at].cause);
        ncfeed_copy_target_free(target);
    }

    ncfeed_load_options load = NCFEED_INIT(ncfeed_load_options);
    load.device = "host", load.variables = &T, load.variable_count = 1;
    ncfeed_batches *batches;
    OK(ncfeed_batches_new(storm, &load, NULL, NULL, &batches));
    OK(ncfeed_batches_next(batches, NCFEED_WAIT, &batch));
    ncfeed_copy_target *target = target_of(memory, PITCHED_BYTES, PITCH);
    REFUSED(ncfeed_lease_copy_into(batch, NULL, target, NULL), "not a batch");
    REFUSED(ncfeed_lease_copy_into(frame, T, target, (ncfeed_stream)memory), "the stream is a CUDA stream");
    REFUSED(ncfeed_lease_copy_into(NULL, T, target, NULL), "NULL");
    REFUSED(ncfeed_lease_copy_into(frame, T, NULL, NULL), "NULL");
    CHECK(ncfeed_lease_copy_into(frame, "W", target, NULL) < 0 && strstr(ncfeed_error_message(), "\"W\""));
    CHECK(is_untouched(memory, PITCHED_BYTES));
    OK(ncfeed_lease_copy_into(frame, T, target, NULL));
    CHECK(!memcmp(memory, view_of(frame).data, ROW_BYTES));
    OK(ncfeed_lease_release(frame));
    OK(ncfeed_lease_release(batch));
    ncfeed_copy_target_free(target), ncfeed_batches_free(batches), free(memory);
}

static void the_host_has_only_targets_of_memory(void) {
    uint8_t uuid[NCFEED_UUID_SIZE];
    CHECK(ncfeed_device_uuid("host", uuid) == NCFEED_END);
    REFUSED(ncfeed_device_uuid("host", NULL), "NULL");
    REFUSED(ncfeed_device_uuid("tpu", uuid), "unknown device");
    FAILS(ncfeed_device_uuid("cuda:99", uuid), NCFEED_DEVICE, "cuda:99");

    ncfeed_copy_target *target = (void *)uuid;
    REFUSED(ncfeed_copy_target_memory("host", NULL, 16, 0, &target), "no memory");
    CHECK(!target);
    REFUSED(ncfeed_copy_target_memory("host", uuid, 0, 0, &target), "no memory");
    REFUSED(ncfeed_copy_target_memory("host", uuid, SIZE_MAX, 0, &target), "no memory");
    REFUSED(ncfeed_copy_target_memory("host", uuid, sizeof uuid, 0, NULL), "NULL");
    REFUSED(ncfeed_copy_target_cuda_array("host", uuid, &target), "needs a CUDA device");
    REFUSED(ncfeed_copy_target_gl_buffer("host", 1, 0, &target), "needs a CUDA device");
    REFUSED(ncfeed_copy_target_gl_texture("host", 1, 0x0de1, &target), "needs a CUDA device");
    ncfeed_copy_target_free(NULL), ncfeed_vulkan_semaphore_free(NULL), ncfeed_coarsener_free(NULL);
}

static void vulkan_handles_are_checked_and_their_descriptors_stay_the_callers(void) {
    int ends[2];
    CHECK(!pipe(ends) && !fcntl(ends[0], F_SETFL, O_NONBLOCK));
    ncfeed_vulkan_memory memory = NCFEED_INIT(ncfeed_vulkan_memory);
    memory.fd = ends[1], memory.allocation_bytes = 1000, memory.offset = 200;
    const size_t shape[] = {10, 20, 2, 0};
    ncfeed_copy_target *target;
    ncfeed_vulkan_semaphore *semaphore;
    REFUSED(ncfeed_copy_target_vulkan_buffer("host", NULL, 800, 0, &target), "Vulkan memory is NULL");
    REFUSED(ncfeed_copy_target_vulkan_buffer("host", &memory, 801, 0, &target), "801 bytes at offset 200");
    REFUSED(ncfeed_copy_target_vulkan_buffer("host", &memory, 800, 0, &target), "needs a CUDA device");
#define IMAGE(dtype, shape, rank) ncfeed_copy_target_vulkan_image("host", &memory, dtype, shape, rank, 0, &target)
    REFUSED(IMAGE(NCFEED_F32, shape, 2), "needs a CUDA device");
    REFUSED(IMAGE(NCFEED_F32, shape, 3), "1600 bytes at offset 200");
    REFUSED(IMAGE(NCFEED_F16, shape, 3), "needs a CUDA device");
    REFUSED(IMAGE(NCFEED_F32, shape, 1), "2 or 3 dimensions");
    REFUSED(IMAGE(NCFEED_F32, shape + 2, 2), "none is empty");
    REFUSED(IMAGE(NCFEED_F32, NULL, 2), "the shape is NULL");
    REFUSED(IMAGE(NCFEED_NOT_NUMERIC, shape, 2), "0 is no numeric");
    REFUSED(IMAGE(NCFEED_BF16 + 1, shape, 2), "13 is no numeric");
    REFUSED(ncfeed_vulkan_semaphore_timeline("host", memory.fd, &semaphore), "needs a CUDA device");
    REFUSED(ncfeed_vulkan_semaphore_binary("host", memory.fd, &semaphore), "needs a CUDA device");
    REFUSED(ncfeed_vulkan_semaphore_wait(semaphore, 1, NULL), "NULL");
    REFUSED(ncfeed_vulkan_semaphore_signal(semaphore, 1, NULL), "NULL");

    /* The pipe ends with our own close, so ncfeed has kept no duplicate. */
    char byte;
    CHECK(!close(memory.fd) && read(ends[0], &byte, 1) == 0 && !close(ends[0]));
    REFUSED(ncfeed_copy_target_vulkan_buffer("host", &memory, 800, 0, &target), "Bad file descriptor");
    REFUSED(ncfeed_vulkan_semaphore_timeline("host", -1, &semaphore), "descriptor -1");
}

static ncfeed_coarsener *coarsener_of(const size_t *factors, size_t count) {
    ncfeed_coarsener *coarsener;
    OK(ncfeed_coarsener_new("host", NULL, factors, count, &coarsener));
    return coarsener;
}

/* Boxes of 4 latitudes and 5 longitudes, which divide neither dimension. */
static const size_t BOX[] = {4, 5};
enum { COARSE_LATS = 10, COARSE_LONS = 10, COARSE = LEVELS * COARSE_LATS * COARSE_LONS };

static float mean_of_box(const float *values, size_t box) {
    const size_t level = box / COARSE_LONS / COARSE_LATS;
    const size_t first_lat = box / COARSE_LONS % COARSE_LATS * BOX[0], first_lon = box % COARSE_LONS * BOX[1];
    double sum = 0, count = 0;
    for (size_t lat = first_lat; lat < first_lat + BOX[0] && lat < LATS; lat++) {
        for (size_t lon = first_lon; lon < first_lon + BOX[1] && lon < LONS; lon++) {
            const float value = values[(level * LATS + lat) * LONS + lon];
            if (!isnan(value)) sum += value, count++;
        }
    }
    return count ? sum / count : NAN;
}

static void means_are_viewed_copied_and_read_after_their_frame_is_released(void) {
    ncfeed_coarsener *coarsener = coarsener_of(BOX, 2);
    ncfeed_frames *frames = frames_of("f32");
    float values[FRAME], copied[COARSE], means[COARSE];
    ncfeed_copy_target *target = target_of(copied, sizeof copied, 0);
    for (size_t step = 0; step < 3; step++) {
        ncfeed_lease *frame;
        ncfeed_view view = NCFEED_INIT(ncfeed_view);
        OK(ncfeed_frames_next(frames, NCFEED_WAIT, &frame, 1));
        OK(ncfeed_lease_read(frame, T, values, sizeof values, NULL));
        OK(ncfeed_coarsener_coarsen(coarsener, frame, T, &view));
        OK(ncfeed_lease_release(frame));
        CHECK(view.rank == 3 && view.shape[0] == LEVELS && view.shape[1] == COARSE_LATS);
        CHECK(view.shape[2] == COARSE_LONS && view.dtype == NCFEED_F32 && view.bytes == sizeof means);
        for (size_t box = COARSE; box--;) {
            const float mean = ((const float *)view.data)[box], expected = mean_of_box(values, box);
            CHECK(mean == expected || (isnan(mean) && isnan(expected)));
        }
        OK(ncfeed_coarsener_copy_into(coarsener, target, NULL));
        OK(ncfeed_coarsener_read(coarsener, means, sizeof means, NULL));
        CHECK(!memcmp(copied, view.data, sizeof copied) && !memcmp(means, view.data, sizeof means));
    }
    ncfeed_coarsener_free(coarsener), ncfeed_copy_target_free(target), ncfeed_frames_free(frames);
}

/* The sizes rise and fall, so the coarsener both replaces its memory and reuses it. */
static void a_box_of_one_value_keeps_that_value_in_each_type(void) {
    const char *const outputs[] = {"u8", "f16", "f64", "u16", "bf16", "f32"};
    ncfeed_coarsener *coarsener = coarsener_of((size_t[]){1}, 1);
    for (size_t at = 0; at < sizeof outputs / sizeof *outputs; at++) {
        ncfeed_lease *frame = first_frame(outputs[at]);
        const ncfeed_view view = view_of(frame);
        unsigned char *means = untouched_bytes(view.bytes);
        size_t needed;
        OK(ncfeed_coarsener_coarsen(coarsener, frame, NULL, NULL));
        OK(ncfeed_coarsener_read(coarsener, means, view.bytes, &needed));
        CHECK(needed == view.bytes && !memcmp(means, view.data, view.bytes));
        OK(ncfeed_lease_release(frame));
        free(means);
    }
    ncfeed_coarsener_free(coarsener);
}

static void a_failed_coarsening_leaves_no_stale_means(void) {
    ncfeed_coarsener *coarsener;
    REFUSED(ncfeed_coarsener_new("host", NULL, NULL, 0, &coarsener), "1 to 3 factors");
    REFUSED(ncfeed_coarsener_new("host", NULL, (size_t[]){2, 0}, 2, &coarsener), "[2, 0]");
    REFUSED(ncfeed_coarsener_new("host", NULL, NULL, 2, &coarsener), "factors is NULL");
    REFUSED(ncfeed_coarsener_new("host", (ncfeed_stream)BOX, BOX, 2, &coarsener), "a CUDA stream");

    coarsener = coarsener_of((size_t[]){SIZE_MAX, SIZE_MAX}, 2);
    unsigned char *memory = untouched_bytes(LEVELS);
    ncfeed_copy_target *target = target_of(memory, LEVELS, 0);
    ncfeed_lease *frame = first_frame("f32"), *raw = first_frame("raw");
    REFUSED(ncfeed_coarsener_read(coarsener, NULL, 0, NULL), "there are no means");
    OK(ncfeed_coarsener_coarsen(coarsener, frame, T, NULL));
    REFUSED(ncfeed_coarsener_copy_into(coarsener, target, NULL), "they need 24 bytes");
    REFUSED(ncfeed_coarsener_read(coarsener, memory, LEVELS, NULL), "capacity of 24");
    REFUSED(ncfeed_coarsener_coarsen(coarsener, raw, T, NULL), "T is raw");
    REFUSED(ncfeed_coarsener_copy_into(coarsener, target, NULL), "there are no means");
    OK(ncfeed_coarsener_coarsen(coarsener, frame, T, NULL));
    REFUSED(ncfeed_coarsener_coarsen(coarsener, NULL, T, NULL), "NULL");
    REFUSED(ncfeed_coarsener_copy_into(coarsener, target, NULL), "there are no means");
    CHECK(is_untouched(memory, LEVELS));
    OK(ncfeed_lease_release(frame));
    OK(ncfeed_lease_release(raw));
    ncfeed_coarsener_free(coarsener), ncfeed_copy_target_free(target), free(memory);
}

typedef struct {
    ncfeed_lease *frame;
    ncfeed_coarsener *coarsener;
    ncfeed_copy_target *target;
} Handles;

static void *coarsen_and_copy(void *shared) {
    const Handles *handles = shared;
    for (int round = 0; round < 10; round++) {
        OK(ncfeed_coarsener_coarsen(handles->coarsener, handles->frame, T, NULL));
        OK(ncfeed_coarsener_copy_into(handles->coarsener, handles->target, NULL));
    }
    return NULL;
}

static void threads_share_a_coarsener_and_a_target(void) {
    float copied[COARSE], means[COARSE];
    Handles handles = {first_frame("f32"), coarsener_of(BOX, 2), target_of(copied, sizeof copied, 0)};
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, coarsen_and_copy, &handles));
    coarsen_and_copy(&handles);
    CHECK(!pthread_join(thread, NULL));
    OK(ncfeed_coarsener_read(handles.coarsener, means, sizeof means, NULL));
    CHECK(!memcmp(copied, means, sizeof means));
    OK(ncfeed_lease_release(handles.frame));
    ncfeed_coarsener_free(handles.coarsener), ncfeed_copy_target_free(handles.target);
}

int main(void) {
    void (*const tests[])(void) = {
        each_frame_arrives_in_pitched_memory_and_the_gaps_are_left_alone,
        dense_memory_takes_any_type_and_a_run,
        a_copy_that_is_refused_leaves_the_target_as_it_was,
        the_host_has_only_targets_of_memory,
        vulkan_handles_are_checked_and_their_descriptors_stay_the_callers,
        means_are_viewed_copied_and_read_after_their_frame_is_released,
        a_box_of_one_value_keeps_that_value_in_each_type,
        a_failed_coarsening_leaves_no_stale_means,
        threads_share_a_coarsener_and_a_target,
    };
    const size_t count = sizeof tests / sizeof *tests;
    storm = open_series("data/storm", NULL);
    for (size_t at = 0; at < count; at++) tests[at]();
    ncfeed_series_free(storm);
    printf("%zu passed, 0 failed\n", count);
    return 0;
}
