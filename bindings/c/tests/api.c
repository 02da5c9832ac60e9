/* The header's functions and fields, on the host, held against the program's own libnetcdf. Those for
 * graphics are in graphics.c. */
#include <arpa/inet.h>
#include <math.h>
#include <netcdf.h>
#include <pthread.h>
#include <unistd.h>

#include "check.h"

static const char *const T = "T";
static ncfeed_series *storm;

/* Missing values are NaN. */
static void read_with_libnetcdf(size_t step, float *out) {
    const char *path;
    OK(ncfeed_series_path(storm, step / 8, &path));
    int file, variable;
    size_t start[] = {step % 8, 0, 0, 0}, count[] = {1, LEVELS, LATS, LONS};
    CHECK(!nc_open(path, NC_NOWRITE, &file) && !nc_inq_varid(file, T, &variable));
    CHECK(!nc_get_vara_float(file, variable, start, count, out) && !nc_close(file));
    for (size_t at = 0; at < FRAME; at++) out[at] = out[at] == 1e15f ? NAN : out[at];
}

static int holds_step(const void *data, size_t step) {
    float expected[FRAME];
    read_with_libnetcdf(step, expected);
    return !memcmp(data, expected, sizeof expected);
}

static ncfeed_load_options load_t(void) {
    ncfeed_load_options load = NCFEED_INIT(ncfeed_load_options);
    load.variables = &T, load.variable_count = 1, load.device = "host";
    return load;
}

static ncfeed_view view_of(ncfeed_lease *lease, const char *channel) {
    ncfeed_view view = NCFEED_INIT(ncfeed_view);
    OK(ncfeed_lease_view(lease, channel, NULL, &view));
    return view;
}

static ncfeed_lease_info about(ncfeed_lease *lease) {
    ncfeed_lease_info info = NCFEED_INIT(ncfeed_lease_info);
    OK(ncfeed_lease_describe(lease, &info));
    return info;
}

/* The steps of at most `most` windows, as text. */
static const char *play(ncfeed_frames *frames, size_t window, int most) {
    static char text[1024];
    ncfeed_lease *leases[2];
    int len = text[0] = 0;
    while (most-- && ncfeed_frames_next(frames, NCFEED_WAIT, leases, window) == NCFEED_OK) {
        for (size_t at = 0; at < window; at++) {
            len += sprintf(text + len, "%s%zu", at ? "+" : len ? " " : "", about(leases[at]).steps[0]);
            OK(ncfeed_lease_release(leases[at]));
        }
    }
    return text;
}

static const char *played(ncfeed_frames_options options) {
    ncfeed_load_options load = load_t();
    ncfeed_frames *frames;
    options.struct_size = sizeof options;
    OK(ncfeed_frames_new(storm, &load, &options, &frames));
    const char *text = play(frames, options.window ? options.window : 1, 6);
    ncfeed_frames_free(frames);
    return text;
}
#define PLAYED(...) played((ncfeed_frames_options){__VA_ARGS__})

static void an_index_opens_as_a_path_and_storage_options_reach_the_engine(void) {
    char folder[] = "/tmp/ncfeed-index-XXXXXX", out[64];
    CHECK(mkdtemp(folder));
    snprintf(out, sizeof out, "%s/storm.ncfeed", folder);
    const char *archive = "data/storm", *index = out, *valid = "region=us-west-2", *invalid = "region=a/b";
    ncfeed_series *written, *opened, *refreshed, *copy;
    OK(ncfeed_series_index(&archive, 1, NULL, out, &written));
    OK(ncfeed_series_open(&index, 1, NULL, &opened));
    OK(ncfeed_series_refresh(opened, &refreshed));
    OK(ncfeed_series_with_storage(refreshed, &valid, 1, &copy));
    size_t count;
    OK(ncfeed_series_steps(copy, T, &count));
    CHECK(count == STEPS);
    ncfeed_series_free(written), ncfeed_series_free(opened), ncfeed_series_free(refreshed), ncfeed_series_free(copy);
    CHECK(!remove(out) && !remove(folder));

    ncfeed_series_options options = NCFEED_INIT(ncfeed_series_options);
    options.storage = &invalid, options.storage_count = 1;
    FAILS(ncfeed_series_open(&archive, 1, &options, &opened), NCFEED_INVALID_ARGUMENT, "storage option region");
    /* A socket that is bound and does not listen refuses every connection. */
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    int closed = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(!bind(closed, (struct sockaddr *)&address, size) && !getsockname(closed, (struct sockaddr *)&address, &size));
    char endpoint[64];
    snprintf(endpoint, sizeof endpoint, "endpoint=http://127.0.0.1:%d", ntohs(address.sin_port));
    const char *url = "s3://bucket/a.nc", *storage[] = {endpoint, "anonymous=true", "retries=0"};
    options.storage = storage, options.storage_count = 3;
    FAILS(ncfeed_series_open(&url, 1, &options, &opened), NCFEED_IO, "cannot connect to 127.0.0.1");
    close(closed);
}

static void a_series_describes_itself_and_travels_as_bytes(void) {
    size_t size, count, step, index = 0;
    OK(ncfeed_series_to_bytes(storm, NULL, 0, &size));
    void *bytes = malloc(size);
    FAILS(ncfeed_series_to_bytes(storm, bytes, size - 1, NULL), NCFEED_INVALID_ARGUMENT, "capacity");
    OK(ncfeed_series_to_bytes(storm, bytes, size, NULL));
    ncfeed_series *copy;
    OK(ncfeed_series_from_bytes(bytes, size, &copy));
    free(bytes);

    ncfeed_variable_info copied = NCFEED_INIT(ncfeed_variable_info);
    do OK(ncfeed_series_variable(copy, index++, &copied));
    while (strcmp(copied.name, T));
    CHECK(copied.is_data && copied.dtype == NCFEED_F32 && copied.step_axis == 0 && copied.rank == 4);
    CHECK(!strcmp(copied.units, "K") && copied.long_name && !strcmp(copied.dimensions[3], "lon") && copied.shape[3] == LONS);
    CHECK(ncfeed_series_variable(copy, 99, &copied) == NCFEED_END);

    char time[NCFEED_TIME_SIZE];
    OK(ncfeed_series_steps(copy, NULL, &count));
    OK(ncfeed_series_nearest(copy, T, "2020-08-02T05", &step));
    OK(ncfeed_series_time(copy, T, step, time, sizeof time, NULL));
    CHECK(count == STEPS && step == 9 && !strcmp(time, "2020-08-02T04:30:00"));
    FAILS(ncfeed_series_time(copy, T, STEPS, time, sizeof time, NULL), NCFEED_INVALID_ARGUMENT, "no step 29");
    OK(ncfeed_series_calendar(copy, NULL, time, sizeof time, NULL));
    CHECK(!strcmp(time, "standard"));
    ncfeed_series_free(copy);
}

static void keep_message(void *user, int level, const char *message) {
    snprintf(user, 512, "%d %s", level, message);
}

static void the_options_of_a_series_and_the_log_reach_the_engine(void) {
    const char *path, *paths[] = {"data/storm/*0802.nc4", "README.md", "data/storm/*0801.nc4"};
    ncfeed_series_options options = NCFEED_INIT(ncfeed_series_options);
    ncfeed_series *series = storm;
    FAILS(ncfeed_series_open(paths, 3, &options, &series), NCFEED_BAD_FILE, "README.md: not a NetCDF file");
    CHECK(series == NULL);

    char logged[512] = "";
    size_t count;
    OK(ncfeed_set_log(NCFEED_LOG_WARNING, keep_message, logged));
    options.skip_bad_files = options.keep_order = options.no_valid_range = options.threads = 1;
    options.step_dim = "none", options.allow = "units, overlap";
    OK(ncfeed_series_open(paths, 3, &options, &series));
    OK(ncfeed_set_log(NCFEED_LOG_WARNING, NULL, NULL));
    OK(ncfeed_series_path(series, 0, &path));
    OK(ncfeed_series_steps(series, T, &count));
    CHECK(strstr(logged, "2 skipped README.md") && strstr(path, "0802") && count == 2);
    ncfeed_series_free(series);

    options.allow = "all";
    FAILS(ncfeed_series_open(paths, 3, &options, &series), NCFEED_INVALID_ARGUMENT, "expected overlap");
    options.reserved = 1;
    FAILS(ncfeed_series_open(paths, 3, &options, &series), NCFEED_INVALID_ARGUMENT, "does not have");
    FAILS(ncfeed_set_log(9, NULL, NULL), NCFEED_INVALID_ARGUMENT, "level 9");
}

static void the_options_for_irregular_archives_reach_the_engine(void) {
    const char *twice[] = {"data/storm/*0801.nc4", "data/storm/*0801.nc4"};
    ncfeed_series_options options = NCFEED_INIT(ncfeed_series_options);
    ncfeed_series *series;
    size_t count;
    options.keep_order = options.drop_repeats = options.align = 1;
    options.time_var = "time", options.coalesce = "lev", options.allow = "touched";
    OK(ncfeed_series_open(twice, 2, &options, &series));
    OK(ncfeed_series_steps(series, "T", &count));
    CHECK(count == 8);
    ncfeed_variable_info info = NCFEED_INIT(ncfeed_variable_info);
    for (size_t index = 0; !info.name || strcmp(info.name, "T") != 0; index++) {
        OK(ncfeed_series_variable(series, index, &info));
    }
    CHECK(info.rank == 3);
    ncfeed_series_free(series);

    options.time_from_name = "%Y.nc";
    FAILS(ncfeed_series_open(twice, 2, &options, &series), NCFEED_INVALID_ARGUMENT, "time_from_name");
}

/* ncfeed's fetch threads are inside their libnetcdf while this thread is inside its own. */
static void frames_hold_what_libnetcdf_reads_at_the_same_time(void) {
    ncfeed_series_options options = NCFEED_INIT(ncfeed_series_options);
    options.reader = "library";
    ncfeed_series *series = open_series("data/storm", &options);
    ncfeed_load_options load = load_t();
    load.memory = 1 << 20;
    ncfeed_frames *frames;
    OK(ncfeed_frames_new(series, &load, NULL, &frames));
    ncfeed_series_free(series);

    ncfeed_lease *frame, *last = NULL;
    for (size_t step = 0; step < STEPS; step++) {
        OK(ncfeed_frames_next(frames, NCFEED_WAIT, &frame, 1));
        ncfeed_view view = view_of(frame, T);
        CHECK(view.dtype == NCFEED_F32 && view.rank == 3 && view.shape[2] == LONS && !view.is_static);
        CHECK(view.bytes == 4 * FRAME && holds_step(view.data, step));
        OK(ncfeed_lease_release(last));
        last = frame;
    }
    CHECK(ncfeed_frames_next(frames, NCFEED_WAIT, &frame, 1) == NCFEED_END && frame == NULL);
    ncfeed_frames_free(frames);

    float values[FRAME];
    OK(ncfeed_lease_read(last, NULL, values, sizeof values, NULL));
    CHECK(holds_step(values, STEPS - 1));
    OK(ncfeed_lease_release(last));
}

static void a_run_holds_consecutive_frames(void) {
    ncfeed_load_options load = load_t();
    ncfeed_frames *frames;
    OK(ncfeed_frames_new(storm, &load, NULL, &frames));
    FAILS(ncfeed_frames_next_run(frames, NCFEED_WAIT, 3, NULL), NCFEED_INVALID_ARGUMENT, "NULL");

    /* The first file has 8 steps. */
    const size_t limits[] = {3, 0}, lengths[] = {3, 5};
    size_t step = 0;
    ncfeed_lease *run;
    for (size_t at = 0; at < 2; at++) {
        OK(ncfeed_frames_next_run(frames, NCFEED_WAIT, limits[at], &run));
        ncfeed_view view = view_of(run, T);
        CHECK(view.rank == 4 && view.shape[0] == lengths[at] && about(run).step_count == lengths[at]);
        for (size_t frame = 0; frame < lengths[at]; frame++, step++) {
            CHECK(about(run).steps[frame] == step);
            CHECK(holds_step((const float *)view.data + frame * FRAME, step));
        }
        OK(ncfeed_lease_release(run));
    }
    OK(ncfeed_frames_seek(frames, STEPS - 1, NULL));
    CHECK(!strcmp(play(frames, 1, 1), "28"));
    CHECK(ncfeed_frames_next_run(frames, NCFEED_WAIT, 0, &run) == NCFEED_END && run == NULL);
    ncfeed_frames_free(frames);
}

static void the_options_of_frames_reach_the_engine(void) {
    size_t list[] = {0, 1, 5, 6};
    CHECK(!strcmp(PLAYED(.step_start = 2, .step_end = 9, .step_stride = 3, .reverse = 1), "8 5 2"));
    CHECK(!strcmp(PLAYED(.step_list = list, .step_count = 4, .window = 2, .skip_gaps = 1), "0+1 5+6"));
    CHECK(!strcmp(PLAYED(.from = "2020-08-02T19", .to = "2020-08-02", .looping = 1), "14 15 14 15 14 15"));
    CHECK(!strcmp(PLAYED(.window = 2, .spacing = 3, .hop = 20, .on_bad_file = "skip"), "0+3 20+23"));
    CHECK(!strcmp(PLAYED(.step_end = 5, .rank = 1, .world_size = 2), "2 3"));
    CHECK(!strcmp(PLAYED(.step_end = 5, .rank = 1, .world_size = 2, .unequal_shards = 1), "3 4"));
    char first[64];
    strcpy(first, PLAYED(.shuffle = "exact", .seed = 1));
    CHECK(strcmp(first, PLAYED(.shuffle = "exact", .seed = 2)));
    CHECK(!strcmp(first, PLAYED(.shuffle = "exact", .seed = 1)));
}

static void a_skipped_file_is_back_in_the_next_epoch(void) {
    char folder[] = "/tmp/ncfeed-XXXXXX", links[2][64], *targets[2];
    CHECK(mkdtemp(folder));
    for (size_t file = 0; file < 2; file++) {
        const char *path;
        OK(ncfeed_series_path(storm, file, &path));
        sprintf(links[file], "%s/%zu.nc", folder, file);
        CHECK((targets[file] = realpath(path, NULL)) && !symlink(targets[file], links[file]));
    }
    ncfeed_series *series = open_series(folder, NULL);
    ncfeed_load_options load = load_t();
    ncfeed_frames_options options = NCFEED_INIT(ncfeed_frames_options);
    options.step_start = 6, options.step_end = 10, options.on_bad_file = "skip";
    ncfeed_frames *frames;
    CHECK(!unlink(links[1]));
    OK(ncfeed_frames_new(series, &load, &options, &frames));
    CHECK(!strcmp(play(frames, 1, 6), "6 7"));
    CHECK(!symlink(targets[1], links[1]));
    OK(ncfeed_frames_set_epoch(frames, 1));
    CHECK(!strcmp(play(frames, 1, 6), "6 7 8 9"));
    ncfeed_frames_free(frames), ncfeed_series_free(series);
    CHECK(!unlink(links[0]) && !unlink(links[1]) && !rmdir(folder));
    free(targets[0]), free(targets[1]);
}

static void frames_seek_turn_and_resume(void) {
    ncfeed_load_options load = load_t();
    load.threads = 3, load.reads = 4, load.inflate = "gpu", load.transfer = "pageable", load.placement = "any";
    ncfeed_frames_options options = NCFEED_INIT(ncfeed_frames_options);
    options.cache = 1 << 24;
    ncfeed_frames *frames;
    OK(ncfeed_frames_new(storm, &load, &options, &frames));
    size_t found;
    char text[1024];
    OK(ncfeed_frames_seek(frames, 20, &found));
    CHECK(found == 20 && !strcmp(play(frames, 1, 2), "20 21"));
    OK(ncfeed_frames_set_reverse(frames, 1));
    OK(ncfeed_frames_position(frames, text, sizeof text, NULL));
    OK(ncfeed_frames_set_epoch(frames, 7));
    ncfeed_lease *frame;
    OK(ncfeed_frames_next(frames, 30, &frame, 1));
    CHECK(about(frame).epoch == 7 && about(frame).steps[0] == 28 && about(frame).step_count == 1);
    OK(ncfeed_lease_release(frame));
    OK(ncfeed_frames_resume(frames, text));
    CHECK(!strcmp(play(frames, 1, 2), "20 19"));
    FAILS(ncfeed_frames_resume(frames, "elsewhere"), NCFEED_MISMATCH, "cannot be resumed");

    ncfeed_frames_info info = NCFEED_INIT(ncfeed_frames_info);
    OK(ncfeed_frames_describe(frames, &info));
    CHECK(info.epoch_len == STEPS && info.threads == 3 && info.device == -1 && info.is_reversed);
    OK(ncfeed_frames_metrics(frames, text, sizeof text, NULL));
    CHECK(strstr(text, "inflate on the device"));
    ncfeed_frames_free(frames);
}

static void frames_scrub_and_switch(void) {
    ncfeed_load_options load = load_t();
    ncfeed_frames_options options = NCFEED_INIT(ncfeed_frames_options);
    ncfeed_frames *frames;
    ncfeed_lease *frame;
    OK(ncfeed_frames_new(storm, &load, &options, &frames));
    for (size_t step = 0; step < STEPS; step++) {
        OK(ncfeed_frames_seek(frames, step, NULL));
        if (ncfeed_frames_next(frames, 0, &frame, 1) == NCFEED_NOT_READY) continue;
        CHECK(about(frame).steps[0] <= step && holds_step(view_of(frame, T).data, about(frame).steps[0]));
        OK(ncfeed_lease_release(frame));
    }
    OK(ncfeed_frames_seek(frames, 9, NULL));
    OK(ncfeed_frames_next(frames, NCFEED_WAIT, &frame, 1));

    const char *u = "U";
    load.variables = &u, options.step_stride = 4;
    OK(ncfeed_frames_switch(frames, storm, &load, &options));
    CHECK(!strcmp(play(frames, 1, 3), "8 12 16") && holds_step(view_of(frame, T).data, 9));
    OK(ncfeed_lease_release(frame));
    options.window = 2;
    FAILS(ncfeed_frames_switch(frames, storm, &load, &options), NCFEED_INVALID_ARGUMENT, "keep the window");
    OK(ncfeed_frames_next(frames, NCFEED_WAIT, &frame, 1));
    CHECK(about(frame).steps[0] == 20 && view_of(frame, u).data);
    OK(ncfeed_lease_release(frame));
    ncfeed_frames_free(frames);
}

static void frames_keep_their_cache_over_a_switch(void) {
    ncfeed_load_options load = load_t();
    ncfeed_frames_options options = NCFEED_INIT(ncfeed_frames_options);
    ncfeed_frames *frames;
    char metrics[4096];
    options.cache = 1 << 24, options.step_end = 1;
    OK(ncfeed_frames_new(storm, &load, &options, &frames));
    CHECK(!strcmp(play(frames, 1, 1), "0"));
    OK(ncfeed_frames_switch(frames, storm, &load, &options));
    CHECK(!strcmp(play(frames, 1, 1), "0"));
    OK(ncfeed_frames_metrics(frames, metrics, sizeof metrics, NULL));
    CHECK(strstr(metrics, "and the cache"));
    ncfeed_frames_free(frames);
}

static void frames_follow_a_file_that_grows(void) {
    char path[] = "/tmp/ncfeed-XXXXXX";
    const char *units = "hours since 2000-01-01";
    int file, dimension, variable, hours;
    float value = 1;
    size_t step = 0;
    CHECK(!close(mkstemp(path)) && !nc_create(path, NC_NETCDF4, &file));
    CHECK(!nc_def_dim(file, "time", NC_UNLIMITED, &dimension));
    CHECK(!nc_def_var(file, T, NC_FLOAT, 1, &dimension, &variable));
    CHECK(!nc_def_var(file, "time", NC_FLOAT, 1, &dimension, &hours));
    CHECK(!nc_put_att_text(file, hours, "units", strlen(units), units) && !nc_put_var1_float(file, hours, &step, &value));
    CHECK(!nc_put_var1_float(file, variable, &step, &value) && !nc_close(file));

    ncfeed_series_options opening = NCFEED_INIT(ncfeed_series_options);
    opening.follow = 1, opening.step_dim = "time";
    ncfeed_series *series = open_series(path, &opening);
    ncfeed_load_options load = load_t();
    ncfeed_frames_options options = NCFEED_INIT(ncfeed_frames_options);
    options.follow = 1, options.step_end = 2;
    ncfeed_frames *frames;
    ncfeed_lease *frame;
    OK(ncfeed_frames_new(series, &load, &options, &frames));
    CHECK(!strcmp(play(frames, 1, 1), "0"));

    step = 1, value = 2;
    CHECK(!nc_open(path, NC_WRITE, &file) && !nc_put_var1_float(file, variable, &step, &value));
    CHECK(!nc_put_var1_float(file, hours, &step, &value));
    CHECK(ncfeed_frames_next(frames, 0, &frame, 1) == NCFEED_NOT_READY && !nc_close(file));
    OK(ncfeed_frames_next(frames, NCFEED_WAIT, &frame, 1));
    CHECK(*(const float *)view_of(frame, T).data == 2);
    char time[NCFEED_TIME_SIZE];
    OK(ncfeed_lease_time(frame, 0, time, sizeof time, NULL));
    CHECK(!strcmp(time, "2000-01-01T02:00:00"));
    OK(ncfeed_lease_release(frame));
    CHECK(ncfeed_frames_next(frames, NCFEED_WAIT, &frame, 1) == NCFEED_END);
    ncfeed_frames_free(frames), ncfeed_series_free(series);
    CHECK(!unlink(path));
}

static void a_classic_file_that_stays_open_gives_all_steps_but_its_last(void) {
    char path[] = "/tmp/ncfeed-XXXXXX";
    int file, dimension, variable;
    const float values[] = {1, 2, 3};
    const size_t start = 0, count = 3;
    CHECK(!close(mkstemp(path)) && !nc_create(path, NC_CLOBBER, &file));
    CHECK(!nc_def_dim(file, "time", NC_UNLIMITED, &dimension));
    CHECK(!nc_def_var(file, T, NC_FLOAT, 1, &dimension, &variable) && !nc_enddef(file));
    CHECK(!nc_put_vara_float(file, variable, &start, &count, values) && !nc_sync(file));

    ncfeed_series_options opening = NCFEED_INIT(ncfeed_series_options);
    opening.follow_open_files = 1, opening.step_dim = "time";
    ncfeed_series *series = open_series(path, &opening);
    ncfeed_load_options load = load_t();
    ncfeed_frames_options options = NCFEED_INIT(ncfeed_frames_options);
    options.follow = 1, options.step_end = 3;
    ncfeed_frames *frames;
    ncfeed_lease *frame;
    OK(ncfeed_frames_new(series, &load, &options, &frames));
    CHECK(!strcmp(play(frames, 1, 1), "0") && !strcmp(play(frames, 1, 1), "1"));
    CHECK(ncfeed_frames_next(frames, 0, &frame, 1) == NCFEED_NOT_READY && !nc_close(file));
    CHECK(!strcmp(play(frames, 1, 1), "2"));
    ncfeed_frames_free(frames), ncfeed_series_free(series);
    CHECK(!unlink(path));
}

static void channels_crop_and_scale(void) {
    ncfeed_channel *channels[2];
    const double level = 925, means[] = {200, 100}, stds[] = {2, 4}, sentinel = -7;
    const size_t levels[] = {5, 0};
    double lats[LATS];
    OK(ncfeed_channel_new(T, "a", &channels[0]));
    OK(ncfeed_series_coordinate(storm, channels[0], "lat", lats, LATS, NULL));
    OK(ncfeed_channel_at(channels[0], "lev", &level, 1));
    OK(ncfeed_channel_between(channels[0], "lat", lats[3], lats[4]));
    OK(ncfeed_channel_flip(channels[0], "lat"));
    OK(ncfeed_channel_select(channels[0], "lon", 1, 9, 4));
    OK(ncfeed_channel_normalise(channels[0], NULL, means, stds, 1));
    OK(ncfeed_channel_new(T, NULL, &channels[1]));
    OK(ncfeed_channel_pick(channels[1], "lev", levels, 2));
    OK(ncfeed_channel_normalise(channels[1], "lev", means, stds, 2));
    OK(ncfeed_channel_treat_as_static(channels[1], 1));

    ncfeed_load_options load = NCFEED_INIT(ncfeed_load_options);
    load.channels = channels, load.channel_count = 2, load.device = "host", load.output = "f64";
    load.sentinel = &sentinel, load.node_rank = 999, load.node_ranks = 1000;
    ncfeed_frames *frames;
    ncfeed_lease *frame;
    OK(ncfeed_frames_new(storm, &load, NULL, &frames));
    ncfeed_channel_free(channels[0]), ncfeed_channel_free(channels[1]);
    OK(ncfeed_frames_next(frames, NCFEED_WAIT, &frame, 1));

    float t[LEVELS][LATS * LONS];
    read_with_libnetcdf(0, (float *)t);
    ncfeed_view a = view_of(frame, "a"), b = view_of(frame, T);
    CHECK(a.dtype == NCFEED_F64 && a.bytes == 8 * 4 && b.is_static);
    CHECK(((const double *)a.data)[1] == (t[1][4 * LONS + 5] - 200.0) / 2);
    size_t missing = 0;
    for (size_t at = 0; at < LATS * LONS; at++) {
        missing += isnan(t[0][at]) != 0;
        CHECK(((const double *)b.data)[LATS * LONS + at] == (isnan(t[0][at]) ? -7 : (t[0][at] - 100.0) / 4));
    }
    CHECK(missing > 0);
    OK(ncfeed_lease_release(frame));
    ncfeed_frames_free(frames);
}

static void slots_follow_their_protocol(void) {
    ncfeed_load_options load = load_t();
    ncfeed_buffer_options options = NCFEED_INIT(ncfeed_buffer_options);
    options.slots = 2, options.slot_steps = 9, load.threads = 1;
    ncfeed_buffer *buffer;
    OK(ncfeed_buffer_new(storm, &load, &options, &buffer));
    ncfeed_buffer_info info = NCFEED_INIT(ncfeed_buffer_info);
    size_t steps, bytes;
    double levels[LEVELS];
    OK(ncfeed_buffer_describe(buffer, &info));
    OK(ncfeed_buffer_size(buffer, 3, &steps, &bytes));
    OK(ncfeed_buffer_axis(buffer, 0, "lev", levels, LEVELS, NULL));
    CHECK(info.files == 4 && info.slots == 2 && info.slot_steps == 9 && info.threads == 1 && info.device == -1);
    CHECK(steps == 5 && bytes == 5 * 4 * FRAME && levels[1] == 925);

    ncfeed_ticket *first, *second;
    ncfeed_lease *held, *lease;
    FAILS(ncfeed_buffer_handle(buffer, 0, NCFEED_WAIT, &lease), NCFEED_INVALID_ARGUMENT, "empty");
    OK(ncfeed_buffer_load_file(buffer, 1, 0, &first));
    OK(ncfeed_ticket_handle(first, NCFEED_WAIT, &held));
    OK(ncfeed_buffer_load_steps(buffer, 7, 20, 10, 0, &second));
    FAILS(ncfeed_buffer_handle(buffer, 0, NCFEED_WAIT, &lease), NCFEED_LEASED, "slot 0");
    CHECK(ncfeed_ticket_handle(second, 0.01, &lease) == NCFEED_NOT_READY && lease == NULL);
    CHECK(view_of(held, T).shape[0] == 8 && holds_step(view_of(held, T).data, 8));
    OK(ncfeed_lease_release(held));
    FAILS(ncfeed_ticket_handle(first, NCFEED_WAIT, &lease), NCFEED_CANCELLED, "superseded");
    ncfeed_ticket_free(first);

    OK(ncfeed_buffer_handle(buffer, 0, 30, &held));
    OK(ncfeed_buffer_load_file(buffer, 0, 0, &first));
    OK(ncfeed_ticket_cancel(first));
    FAILS(ncfeed_buffer_handle(buffer, 0, 30, &lease), NCFEED_CANCELLED, "cancelled");
    char text[1024];
    OK(ncfeed_buffer_metrics(buffer, text, sizeof text, NULL));
    CHECK(strstr(text, "2 loads"));

    ncfeed_buffer_free(buffer);
    FAILS(ncfeed_ticket_handle(second, NCFEED_WAIT, &lease), NCFEED_CANCELLED, "stopped");
    CHECK(about(held).step_count == 2 && holds_step((const float *)view_of(held, T).data + FRAME, 17));
    OK(ncfeed_lease_release(held));
    ncfeed_ticket_free(first), ncfeed_ticket_free(second);
}

static void raw_values_come_with_the_packing_of_their_own_file(void) {
    ncfeed_series *series = open_series("data/packed", NULL);
    ncfeed_load_options load = NCFEED_INIT(ncfeed_load_options);
    load.device = "host", load.output = "raw";
    ncfeed_buffer *buffer;
    ncfeed_lease *lease;
    size_t steps, count;
    OK(ncfeed_buffer_new(series, &load, NULL, &buffer));
    OK(ncfeed_buffer_size(buffer, 0, &steps, NULL));
    OK(ncfeed_buffer_load_steps(buffer, steps - 1, steps + 1, 1, 0, NULL));
    OK(ncfeed_buffer_handle(buffer, 0, NCFEED_WAIT, &lease));
    double ours[2], theirs;
    for (size_t at = 0; at < 2; at++) {
        const char *path;
        int file, variable;
        OK(ncfeed_series_path(series, at, &path));
        CHECK(!nc_open(path, NC_NOWRITE, &file) && !nc_inq_varid(file, "msl", &variable));
        CHECK(!nc_get_att_double(file, variable, "scale_factor", &theirs) && !nc_close(file));
        OK(ncfeed_lease_attribute(lease, "msl", at, "scale_factor", &ours[at], 1, NULL));
        CHECK(ours[at] == theirs);
    }
    OK(ncfeed_lease_attribute(lease, NULL, 0, "absent", ours, 2, &count));
    CHECK(ours[0] != ours[1] && count == 0 && view_of(lease, NULL).dtype == NCFEED_I16);
    OK(ncfeed_lease_release(lease));
    ncfeed_buffer_free(buffer), ncfeed_series_free(series);
}

/* A chunk's checksum ends it, and libnetcdf writes the only chunk at the end of the file. */
static void waived_checksums_let_inflating_stop_before_damage(void) {
    char path[] = "/tmp/ncfeed-XXXXXX";
    float values[1000], first;
    int file, dimension, variable;
    for (size_t at = 0; at < 1000; at++) values[at] = at + 1;
    CHECK(!close(mkstemp(path)) && !nc_create(path, NC_NETCDF4, &file));
    CHECK(!nc_def_dim(file, "x", 1000, &dimension) && !nc_def_var(file, T, NC_FLOAT, 1, &dimension, &variable));
    CHECK(!nc_def_var_deflate(file, variable, 0, 1, 1) && !nc_put_var_float(file, variable, values));
    CHECK(!nc_close(file));
    FILE *bytes = fopen(path, "r+");
    CHECK(bytes && !fseek(bytes, -4, SEEK_END) && fputs("bad!", bytes) >= 0 && !fclose(bytes));

    ncfeed_series *series = open_series(path, NULL);
    ncfeed_channel *channel;
    OK(ncfeed_channel_new(T, NULL, &channel));
    OK(ncfeed_channel_select(channel, "x", 0, 1, 1));
    ncfeed_load_options load = NCFEED_INIT(ncfeed_load_options);
    load.channels = &channel, load.channel_count = 1, load.device = "host";
    ncfeed_frames *frames;
    ncfeed_lease *frame;
    OK(ncfeed_frames_new(series, &load, NULL, &frames));
    FAILS(ncfeed_frames_next(frames, NCFEED_WAIT, &frame, 1), NCFEED_BAD_FILE, "checksum");
    ncfeed_frames_free(frames);

    load.no_verify_checksums = 1;
    OK(ncfeed_frames_new(series, &load, NULL, &frames));
    OK(ncfeed_frames_next(frames, NCFEED_WAIT, &frame, 1));
    OK(ncfeed_lease_read(frame, NULL, &first, sizeof first, NULL));
    CHECK(first == 1);
    OK(ncfeed_lease_release(frame));
    ncfeed_frames_free(frames);

    load.reserved = 1;
    FAILS(ncfeed_frames_new(series, &load, NULL, &frames), NCFEED_INVALID_ARGUMENT, "does not have");
    ncfeed_channel_free(channel), ncfeed_series_free(series);
    CHECK(!unlink(path));
}

static void *add_steps_up(void *frames) {
    size_t sum = 0;
    CHECK(!*ncfeed_error_message());
    for (ncfeed_lease *frame; ncfeed_frames_next(frames, NCFEED_WAIT, &frame, 1) == NCFEED_OK;) {
        sum += (size_t)1 << about(frame).steps[0];
        OK(ncfeed_lease_release(frame));
    }
    return (void *)sum;
}

static void threads_share_frames_and_not_messages(void) {
    ncfeed_load_options load = load_t();
    ncfeed_frames *frames;
    OK(ncfeed_frames_new(storm, &load, NULL, &frames));
    FAILS(ncfeed_frames_seek(frames, 99, NULL), NCFEED_INVALID_ARGUMENT, "no step 99");
    pthread_t threads[4];
    size_t all = 0;
    for (int at = 0; at < 4; at++) CHECK(!pthread_create(&threads[at], NULL, add_steps_up, frames));
    for (int at = 0; at < 4; at++) {
        void *sum;
        CHECK(!pthread_join(threads[at], &sum));
        all += (size_t)sum;
    }
    CHECK(all == ((size_t)1 << STEPS) - 1);
    ncfeed_frames_free(frames);
}

static void *wait_for_long(void *frames) {
    ncfeed_lease *frame;
    OK(ncfeed_frames_next(frames, 1e9, &frame, 1));
    return frame;
}

static void holding_every_frame_is_a_failure_and_no_hang(void) {
    ncfeed_load_options load = load_t();
    load.memory = 1 << 20;
    ncfeed_frames *frames;
    ncfeed_lease *held[STEPS];
    OK(ncfeed_frames_new(storm, &load, NULL, &frames));
    size_t count = 0;
    while (ncfeed_frames_next(frames, NCFEED_WAIT, &held[count], 1) == NCFEED_OK) CHECK(++count < STEPS);
    FAILS(ncfeed_frames_next(frames, NCFEED_WAIT, &held[count], 1), NCFEED_LEASED, "still holds");

    /* With a timeout it waits for another thread's releases, and gives that thread its turn. */
    pthread_t thread;
    void *frame;
    CHECK(!pthread_create(&thread, NULL, wait_for_long, frames) && !usleep(100000));
    OK(ncfeed_frames_position(frames, NULL, 0, NULL));
    for (size_t at = 0; at < count; at++) OK(ncfeed_lease_release(held[at]));
    CHECK(!pthread_join(thread, &frame) && about(frame).steps[0] == count);
    OK(ncfeed_lease_release(frame));
    ncfeed_frames_free(frames);
}

/* On the heap, so that the sanitizer sees any byte beyond them. */
static void structs_of_older_and_newer_headers_work(void) {
    ncfeed_load_options load = load_t();
    ncfeed_buffer *buffer;
    size_t *older = calloc(2, sizeof(size_t)), *newer = calloc(4, sizeof(size_t));
    older[0] = 2 * sizeof(size_t), older[1] = 5, newer[0] = 4 * sizeof(size_t);
    OK(ncfeed_buffer_new(storm, &load, (void *)newer, &buffer));
    ncfeed_buffer_free(buffer);
    newer[3] = 1;
    FAILS(ncfeed_buffer_new(storm, &load, (void *)newer, &buffer), NCFEED_INVALID_ARGUMENT, "does not have");
    OK(ncfeed_buffer_new(storm, &load, (void *)older, &buffer));
    OK(ncfeed_buffer_load_file(buffer, 0, 4, NULL));
    OK(ncfeed_buffer_describe(buffer, (void *)older));
    CHECK(older[0] == 2 * sizeof(size_t) && older[1] == 4);
    older[0] = 0;
    FAILS(ncfeed_buffer_describe(buffer, (void *)older), NCFEED_INVALID_ARGUMENT, "NCFEED_INIT");
    ncfeed_buffer_free(buffer), free(older), free(newer);
}

static void wrong_calls_fail_with_their_kind_and_cause(void) {
    const char *absent = "data/absent.nc", *names[] = {"W", NULL, "\xff"};
    ncfeed_series *series;
    ncfeed_frames *frames;
    ncfeed_lease *window[2];
    ncfeed_load_options load = load_t();
    FAILS(ncfeed_series_open(&absent, 1, NULL, &series), NCFEED_IO, absent);
    FAILS(ncfeed_series_open(NULL, 1, NULL, &series), NCFEED_INVALID_ARGUMENT, "paths is NULL");
    FAILS(ncfeed_series_open(&absent, 1, NULL, NULL), NCFEED_INVALID_ARGUMENT, "NULL");
    FAILS(ncfeed_frames_new(NULL, &load, NULL, &frames), NCFEED_INVALID_ARGUMENT, "NULL");
    FAILS(ncfeed_frames_new(storm, NULL, NULL, &frames), NCFEED_INVALID_ARGUMENT, "name the one");
    load.variables = names;
    FAILS(ncfeed_frames_new(storm, &load, NULL, &frames), NCFEED_UNKNOWN_VARIABLE, "\"W\"");
    load.variables++;
    FAILS(ncfeed_frames_new(storm, &load, NULL, &frames), NCFEED_INVALID_ARGUMENT, "NULL");
    load.variables++;
    FAILS(ncfeed_frames_new(storm, &load, NULL, &frames), NCFEED_INVALID_ARGUMENT, "UTF-8");
    load = load_t(), load.memory = 1;
    FAILS(ncfeed_frames_new(storm, &load, NULL, &frames), NCFEED_OUT_OF_MEMORY, "the limit is 1");
    load = load_t(), load.device = "cuda:99";
    FAILS(ncfeed_frames_new(storm, &load, NULL, &frames), NCFEED_DEVICE, "cuda:99");
    CHECK(ncfeed_has_cuda() == !strstr(ncfeed_error_message(), "lacks the `cuda` feature"));

    load = load_t();
    ncfeed_frames_options both = NCFEED_INIT(ncfeed_frames_options);
    both.step_end = both.step_count = 1, both.step_list = &both.step_start;
    FAILS(ncfeed_frames_new(storm, &load, &both, &frames), NCFEED_INVALID_ARGUMENT, "not by both");
    OK(ncfeed_frames_new(storm, &load, NULL, &frames));
    FAILS(ncfeed_frames_next(frames, NCFEED_WAIT, window, 2), NCFEED_INVALID_ARGUMENT, "1 frames, not 2");
    FAILS(ncfeed_frames_next(frames, NCFEED_WAIT, window, -1), NCFEED_INVALID_ARGUMENT, "cannot have");
    FAILS(ncfeed_frames_next(frames, NAN, window, 1), NCFEED_INVALID_ARGUMENT, "not a number");
    OK(ncfeed_frames_next(frames, INFINITY, window, 1));
    ncfeed_view view = NCFEED_INIT(ncfeed_view);
    FAILS(ncfeed_lease_view(window[0], T, (ncfeed_stream)&view, &view), NCFEED_INVALID_ARGUMENT, "on the host");
    OK(ncfeed_lease_release(window[0]));
    ncfeed_frames_free(frames);
    ncfeed_series_free(NULL), ncfeed_frames_free(NULL), ncfeed_buffer_free(NULL);
}

static void batches_stack_windows_and_resume(void) {
    const char *const variables[] = {"U", T};
    ncfeed_load_options load = NCFEED_INIT(ncfeed_load_options);
    load.device = "host", load.variables = variables, load.variable_count = 2;
    ncfeed_frames_options windows = NCFEED_INIT(ncfeed_frames_options);
    windows.window = 2, windows.shuffle = "exact";
    ncfeed_batches_options options = NCFEED_INIT(ncfeed_batches_options);
    options.size = 5, options.drop_last = 1;
    ncfeed_batches *batches;
    OK(ncfeed_batches_new(storm, &load, &windows, &options, &batches));
    ncfeed_batches_info info = NCFEED_INIT(ncfeed_batches_info);
    OK(ncfeed_batches_describe(batches, &info));
    const size_t shape[] = {5, 2, 2 * LEVELS, LATS, LONS};
    CHECK(info.epoch_len == 5 && info.dtype == NCFEED_F32 && info.device == -1);
    CHECK(info.rank == 5 && !memcmp(info.shape, shape, sizeof shape));
    ncfeed_batches_channel_info channel = NCFEED_INIT(ncfeed_batches_channel_info);
    OK(ncfeed_batches_channel(batches, 1, &channel));
    CHECK(!strcmp(channel.name, T) && channel.first_plane == LEVELS && channel.plane_count == LEVELS);
    CHECK(ncfeed_batches_channel(batches, 2, &channel) == NCFEED_END);

    OK(ncfeed_batches_set_epoch(batches, 3));
    char position[1024], metrics[1024];
    size_t last_steps[10];
    ncfeed_lease *batch;
    ncfeed_lease_info held = NCFEED_INIT(ncfeed_lease_info);
    for (size_t number = 0; number < 5; number++) {
        OK(ncfeed_batches_position(batches, position, sizeof position, NULL));
        OK(ncfeed_batches_next(batches, NCFEED_WAIT, &batch));
        ncfeed_view view = NCFEED_INIT(ncfeed_view);
        OK(ncfeed_lease_view(batch, NULL, NULL, &view));
        OK(ncfeed_lease_describe(batch, &held));
        CHECK(held.step_count == 10 && held.epoch == 3);
        for (size_t at = 0; at < 10; at++) {
            CHECK(holds_step((const float *)view.data + (2 * at + 1) * FRAME, held.steps[at]));
        }
        memcpy(last_steps, held.steps, sizeof last_steps);
        ncfeed_geometry *geometry;
        FAILS(ncfeed_lease_geometry(batch, NULL, &geometry), NCFEED_INVALID_ARGUMENT, "not a batch");
        OK(ncfeed_lease_release(batch));
    }
    CHECK(ncfeed_batches_next(batches, NCFEED_WAIT, &batch) == NCFEED_END && !batch);
    OK(ncfeed_batches_resume(batches, position));
    OK(ncfeed_batches_next(batches, NCFEED_WAIT, &batch));
    OK(ncfeed_batches_metrics(batches, metrics, sizeof metrics, NULL));
    ncfeed_batches_free(batches);
    OK(ncfeed_lease_describe(batch, &held));
    CHECK(*metrics && !memcmp(held.steps, last_steps, sizeof last_steps));
    OK(ncfeed_lease_release(batch));
}

static void series_are_joined_and_have_numeric_times(void) {
    const char *const names[] = {"all", "day"};
    ncfeed_series *parts[] = {storm, open_series("data/storm/*0802.nc4", NULL)}, *joined;
    CHECK(ncfeed_series_join(names, parts, 2, NULL, &joined) == NCFEED_MISMATCH && !joined);
    FAILS(ncfeed_series_join(names, parts, 2, "loosely", &joined), NCFEED_INVALID_ARGUMENT, "loosely");
    OK(ncfeed_series_join(names, parts, 2, "common", &joined));
    ncfeed_series_free(parts[1]);
    double seconds[STEPS];
    size_t count;
    OK(ncfeed_series_seconds(joined, "all/T", "2020-08-02", seconds, STEPS, &count));
    CHECK(count == 8 && seconds[0] == 1.5 * 3600 && seconds[7] == 22.5 * 3600);
    ncfeed_series_free(joined);
    OK(ncfeed_series_seconds(storm, T, NULL, seconds, STEPS, &count));
    CHECK(count == STEPS && seconds[0] == 0 && seconds[28] == 28 * 3 * 3600);
    FAILS(ncfeed_series_seconds(storm, T, "2020-02-30", seconds, STEPS, NULL), NCFEED_INVALID_ARGUMENT, "has no");
    OK(ncfeed_seconds_between("360_day", "2001-03", "2001-02", seconds));
    CHECK(seconds[0] == -30 * 86400);
}

static void codes_ranges_and_histograms_stand_for_the_values(void) {
    ncfeed_channel *channel;
    OK(ncfeed_channel_new(T, "codes", &channel));
    FAILS(ncfeed_channel_output(channel, "u7"), NCFEED_INVALID_ARGUMENT, "u7");
    OK(ncfeed_channel_output(channel, "u8"));
    OK(ncfeed_channel_range(channel, 200, 327));
    ncfeed_load_options load = NCFEED_INIT(ncfeed_load_options);
    load.device = "host", load.variables = &T, load.variable_count = 1;
    load.channels = &channel, load.channel_count = 1;
    ncfeed_frames *frames;
    ncfeed_lease *frame;
    OK(ncfeed_frames_new(storm, &load, NULL, &frames));
    OK(ncfeed_frames_next(frames, NCFEED_WAIT, &frame, 1));
    ncfeed_quantisation scale = NCFEED_INIT(ncfeed_quantisation);
    CHECK(ncfeed_lease_quantisation(frame, T, &scale) == NCFEED_END);
    OK(ncfeed_lease_quantisation(frame, "codes", &scale));
    CHECK(scale.low == 200 && scale.high == 327 && scale.spacing == 0.5 && scale.max_code == 255);
    CHECK(scale.sampler_scale == 127.5 && scale.sampler_offset == 199.5);

    float values[FRAME];
    uint8_t codes[FRAME];
    uint64_t missing = 0, below = 0, expected[2] = {0}, counts[2];
    double min = INFINITY, max = -INFINITY, sum = 0;
    read_with_libnetcdf(0, values);
    OK(ncfeed_lease_read(frame, "codes", codes, sizeof codes, NULL));
    for (size_t at = 0; at < FRAME; at++) {
        CHECK(codes[at] == (isnan(values[at]) ? 0 : 1 + rint(fmin(fmax(values[at] - 200.0, 0), 127) * 2)));
        const double value = 199.5 + codes[at] / 2.0;
        if (!codes[at]) { missing++; continue; }
        min = fmin(min, value), max = fmax(max, value), sum += value;
        if (value < 263) below++; else expected[value >= 295]++;
    }

    ncfeed_reducer *reducer;
    ncfeed_summary summary = NCFEED_INIT(ncfeed_summary);
    ncfeed_histogram histogram = NCFEED_INIT(ncfeed_histogram);
    OK(ncfeed_reducer_new(&reducer));
    CHECK(ncfeed_reducer_next_summary(reducer, 0, &summary) == NCFEED_END);
    OK(ncfeed_reducer_start(reducer, frame, "codes"));
    OK(ncfeed_reducer_start_histogram(reducer, frame, "codes", 263, 327, 2));
    FAILS(ncfeed_reducer_start_histogram(reducer, frame, T, 0, 1, 0), NCFEED_INVALID_ARGUMENT, "bins");
    OK(ncfeed_lease_release(frame));
    ncfeed_frames_free(frames);
    ncfeed_channel_free(channel);
    CHECK(ncfeed_reducer_next_summary(reducer, 0, &summary) == NCFEED_NOT_READY);
    OK(ncfeed_reducer_next_summary(reducer, 1, &summary));
    CHECK(summary.min == min && summary.max == max && summary.missing == missing);
    CHECK(summary.sum == sum && summary.mean == sum / (FRAME - missing));
    FAILS(ncfeed_reducer_next_histogram(reducer, 1, &histogram, counts, 1), NCFEED_INVALID_ARGUMENT, "capacity of 2");
    FAILS(ncfeed_reducer_next_histogram(reducer, 1, &histogram, NULL, 2), NCFEED_INVALID_ARGUMENT, "NULL");
    OK(ncfeed_reducer_next_histogram(reducer, 0, &histogram, counts, 2));
    CHECK(histogram.low == 263 && histogram.high == 327 && histogram.bins == 2 && histogram.above == 0);
    CHECK(histogram.below == below && histogram.missing == missing && !memcmp(counts, expected, sizeof counts));
    CHECK(ncfeed_reducer_next_histogram(reducer, 1, &histogram, counts, 2) == NCFEED_END);
    ncfeed_reducer_free(reducer);
}

/* Frees the variable. */
static void check_geometry_variable(ncfeed_geometry_variable *variable, const char *name, const char *role,
                                    size_t rank, double first_value) {
    ncfeed_geometry_variable_info info = NCFEED_INIT(ncfeed_geometry_variable_info);
    double values[6];
    OK(ncfeed_geometry_variable_describe(variable, &info));
    CHECK(!strcmp(info.name, name) && !strcmp(info.role, role) && info.rank == rank);
    CHECK(rank == 0 || (!strcmp(info.dimensions[0], "y") && info.shape[0] == 2));
    OK(ncfeed_geometry_variable_values(variable, values, 6, NULL));
    CHECK(values[0] == first_value);
    ncfeed_geometry_variable_free(variable);
}

static void attributes_and_geometry_describe_a_frame(void) {
    char path[] = "/tmp/ncfeed-geometry-XXXXXX";
    int file, dimensions[2], v, lat, bounds, crs;
    const double numbers[] = {1, 2, 3, 4, 5, 6};
    CHECK(!close(mkstemp(path)) && !nc_create(path, NC_CLOBBER, &file));
    CHECK(!nc_def_dim(file, "y", 2, dimensions) && !nc_def_dim(file, "nv", 3, dimensions + 1));
    CHECK(!nc_def_var(file, "v", NC_DOUBLE, 1, dimensions, &v) && !nc_def_var(file, "lat", NC_DOUBLE, 1, dimensions, &lat));
    CHECK(!nc_def_var(file, "edges", NC_DOUBLE, 2, dimensions, &bounds) && !nc_def_var(file, "crs", NC_DOUBLE, 0, NULL, &crs));
    const struct { int variable; const char *name, *text; } texts[] = {
        {NC_GLOBAL, "title", "A"}, {v, "coordinates", "lat"}, {v, "grid_mapping", "crs: lat"},
        {lat, "units", "degrees_north"}, {lat, "bounds", "edges"}, {lat, "formula_terms", "a: v"},
    };
    for (size_t at = 0; at < 6; at++) {
        CHECK(!nc_put_att_text(file, texts[at].variable, texts[at].name, strlen(texts[at].text), texts[at].text));
    }
    CHECK(!nc_put_att_double(file, crs, "standard_parallel", NC_DOUBLE, 2, numbers) && !nc_enddef(file));
    for (int variable = 0; variable < 4; variable++) CHECK(!nc_put_var_double(file, variable, numbers));
    CHECK(!nc_close(file));
    ncfeed_series *series = open_series(path, NULL);

    ncfeed_attributes *attributes;
    ncfeed_attribute attribute = NCFEED_INIT(ncfeed_attribute);
    OK(ncfeed_series_global_attributes(series, 0, &attributes));
    OK(ncfeed_attributes_get(attributes, 0, &attribute));
    CHECK(!strcmp(attribute.name, "title") && !strcmp(attribute.text, "A") && attribute.count == 0);
    CHECK(ncfeed_attributes_get(attributes, 1, &attribute) == NCFEED_END);
    ncfeed_attributes_free(attributes);
    OK(ncfeed_series_attributes(series, "lat", &attributes));
    OK(ncfeed_attributes_find(attributes, "bounds", &attribute));
    CHECK(!strcmp(attribute.text, "edges") && ncfeed_attributes_find(attributes, "title", &attribute) == NCFEED_END);
    ncfeed_attributes_free(attributes);

    ncfeed_channel *channel;
    ncfeed_frames *frames;
    ncfeed_lease *frame;
    ncfeed_geometry *geometries[2];
    OK(ncfeed_channel_new("v", NULL, &channel));
    OK(ncfeed_channel_flip(channel, "y"));
    ncfeed_load_options load = NCFEED_INIT(ncfeed_load_options);
    load.device = "host", load.channels = &channel, load.channel_count = 1;
    OK(ncfeed_frames_new(series, &load, NULL, &frames));
    OK(ncfeed_frames_next(frames, NCFEED_WAIT, &frame, 1));
    OK(ncfeed_series_geometry(series, channel, 0, geometries));
    OK(ncfeed_lease_geometry(frame, NULL, geometries + 1));
    OK(ncfeed_lease_release(frame));
    ncfeed_frames_free(frames);
    ncfeed_channel_free(channel);
    ncfeed_series_free(series);
    for (size_t at = 0; at < 2; at++) {
        ncfeed_geometry_variable *latitude, *other;
        OK(ncfeed_geometry_latitude(geometries[at], &latitude));
        OK(ncfeed_geometry_variable_bounds(latitude, &other));
        check_geometry_variable(other, "edges", "", 2, 4);
        OK(ncfeed_geometry_variable_formula_term(latitude, 0, &other));
        check_geometry_variable(other, "v", "a", 1, 2);
        check_geometry_variable(latitude, "lat", "", 1, 2);
        OK(ncfeed_geometry_coordinate(geometries[at], 0, &other));
        check_geometry_variable(other, "lat", "", 1, 2);
        OK(ncfeed_geometry_grid_mapping(geometries[at], 0, &other));
        OK(ncfeed_geometry_variable_attributes(other, &attributes));
        OK(ncfeed_attributes_find(attributes, "standard_parallel", &attribute));
        CHECK(!attribute.text && attribute.count == 2 && attribute.numbers[1] == 2);
        ncfeed_attributes_free(attributes);
        check_geometry_variable(other, "crs", "lat", 0, 1);
        CHECK(ncfeed_geometry_longitude(geometries[at], &other) == NCFEED_END && !other);
        FAILS(ncfeed_geometry_find(geometries[at], "absent", &other), NCFEED_UNKNOWN_VARIABLE, "absent");
        ncfeed_geometry_free(geometries[at]);
    }
    CHECK(!unlink(path));
}

static int has_time_of_series(ncfeed_lease *lease, size_t index) {
    char time[NCFEED_TIME_SIZE], expected[NCFEED_TIME_SIZE];
    OK(ncfeed_lease_time(lease, index, time, sizeof time, NULL));
    OK(ncfeed_series_time(storm, T, about(lease).steps[index], expected, sizeof expected, NULL));
    return *time && !strcmp(time, expected);
}

static void frames_seek_a_time_and_every_lease_has_times(void) {
    ncfeed_load_options load = load_t();
    ncfeed_frames *frames;
    ncfeed_batches *batches;
    ncfeed_buffer *buffer;
    ncfeed_lease *leases[4];
    size_t found;
    OK(ncfeed_frames_new(storm, &load, NULL, &frames));
    FAILS(ncfeed_frames_seek_time(frames, "noon", &found), NCFEED_INVALID_ARGUMENT, "noon");
    OK(ncfeed_frames_seek_time(frames, "2020-08-02T05", &found));
    OK(ncfeed_frames_next(frames, NCFEED_WAIT, &leases[0], 1));
    CHECK(found == 9 && about(leases[0]).steps[0] == 9);
    OK(ncfeed_frames_next_run(frames, NCFEED_WAIT, 0, &leases[1]));
    ncfeed_batches_options options = NCFEED_INIT(ncfeed_batches_options);
    options.size = 3;
    OK(ncfeed_batches_new(storm, &load, NULL, &options, &batches));
    OK(ncfeed_batches_next(batches, NCFEED_WAIT, &leases[2]));
    OK(ncfeed_buffer_new(storm, &load, NULL, &buffer));
    OK(ncfeed_buffer_load_steps(buffer, 5, 20, 4, 0, NULL));
    OK(ncfeed_buffer_handle(buffer, 0, NCFEED_WAIT, &leases[3]));
    for (size_t at = 0; at < 4; at++) {
        const size_t count = about(leases[at]).step_count;
        for (size_t index = 0; index < count; index++) CHECK(has_time_of_series(leases[at], index));
        FAILS(ncfeed_lease_time(leases[at], count, NULL, 0, NULL), NCFEED_INVALID_ARGUMENT, "there is no step");
        OK(ncfeed_lease_release(leases[at]));
    }
    ncfeed_frames_free(frames), ncfeed_batches_free(batches), ncfeed_buffer_free(buffer);
}

int main(void) {
    void (*const tests[])(void) = {
        a_series_describes_itself_and_travels_as_bytes,
        an_index_opens_as_a_path_and_storage_options_reach_the_engine,
        the_options_of_a_series_and_the_log_reach_the_engine,
        the_options_for_irregular_archives_reach_the_engine,
        frames_hold_what_libnetcdf_reads_at_the_same_time,
        a_run_holds_consecutive_frames,
        the_options_of_frames_reach_the_engine,
        a_skipped_file_is_back_in_the_next_epoch,
        frames_seek_turn_and_resume,
        frames_seek_a_time_and_every_lease_has_times,
        frames_scrub_and_switch,
        frames_keep_their_cache_over_a_switch,
        frames_follow_a_file_that_grows,
        a_classic_file_that_stays_open_gives_all_steps_but_its_last,
        channels_crop_and_scale,
        slots_follow_their_protocol,
        raw_values_come_with_the_packing_of_their_own_file,
        waived_checksums_let_inflating_stop_before_damage,
        threads_share_frames_and_not_messages,
        holding_every_frame_is_a_failure_and_no_hang,
        structs_of_older_and_newer_headers_work,
        wrong_calls_fail_with_their_kind_and_cause,
        batches_stack_windows_and_resume,
        series_are_joined_and_have_numeric_times,
        codes_ranges_and_histograms_stand_for_the_values,
        attributes_and_geometry_describe_a_frame,
    };
    const size_t count = sizeof tests / sizeof *tests;
    CHECK(!strcmp(ncfeed_version(), PACKAGE_VERSION));
    storm = open_series("data/storm", NULL);
    for (size_t at = 0; at < count; at++) tests[at]();
    ncfeed_series_free(storm);
    printf("%zu passed, 0 failed\n", count);
    return 0;
}
