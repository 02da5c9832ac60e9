/* Prints the time and the first value of each step: play PATH VARIABLE */
#include <ncfeed.h>
#include <stdio.h>
#include <stdlib.h>

static ncfeed_status check(ncfeed_status status) {
    if (status >= 0) return status;
    fprintf(stderr, "error: %s\n", ncfeed_error_message());
    exit(1);
}

int main(int argc, char **argv) {
    const char *path = argc > 1 ? argv[1] : "data/storm", *variable = argc > 2 ? argv[2] : "T";
    ncfeed_series *series;
    check(ncfeed_series_open(&path, 1, NULL, &series));

    ncfeed_load_options load = NCFEED_INIT(ncfeed_load_options);
    load.variables = &variable;
    load.variable_count = 1;
    load.device = "host";
    ncfeed_frames *frames;
    check(ncfeed_frames_new(series, &load, NULL, &frames));

    ncfeed_lease *frame;
    for (size_t step = 0; check(ncfeed_frames_next(frames, NCFEED_WAIT, &frame, 1)) != NCFEED_END; step++) {
        char time[NCFEED_TIME_SIZE];
        check(ncfeed_series_time(series, variable, step, time, sizeof time, NULL));
        ncfeed_view view = NCFEED_INIT(ncfeed_view);
        check(ncfeed_lease_view(frame, variable, NULL, &view)); /* On a GPU, name your stream. */
        printf("%s %.4f\n", time, *(const float *)view.data);
        check(ncfeed_lease_release(frame));
    }
    ncfeed_frames_free(frames);
    ncfeed_series_free(series);
    return 0;
}
