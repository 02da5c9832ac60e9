/* What the C tests share. They run from the root of the repository. */
#include <ncfeed.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) \
    do { \
        if (!(condition)) { \
            fprintf(stderr, "%s:%d: failed: %s\nlast error: %s\n", __FILE__, __LINE__, #condition, \
                    ncfeed_error_message()); \
            exit(1); \
        } \
    } while (0)
#define OK(call) CHECK((call) == NCFEED_OK)
#define FAILS(call, status, words) CHECK((call) == (status) && strstr(ncfeed_error_message(), words))

/* The sizes of the synthetic storm in data/storm. */
enum { STEPS = 29, LEVELS = 6, LATS = 37, LONS = 48, FRAME = LEVELS * LATS * LONS };

static inline ncfeed_series *open_series(const char *path, const ncfeed_series_options *options) {
    ncfeed_series *series;
    OK(ncfeed_series_open(&path, 1, options, &series));
    return series;
}
