/* ncfeed streams NetCDF climate data into GPU memory ahead of the code that needs it.
 *
 * Errors. A function that can fail returns a status, which is negative for a failure, and
 * ncfeed_error_message() then says why. No call aborts, throws or unwinds for a bad argument or a
 * bad file. A handle that was to be given is set to NULL. The free functions take NULL.
 *
 * Structs. Each starts with its own size, and zero in any other field means the default:
 *
 *     ncfeed_load_options load = NCFEED_INIT(ncfeed_load_options);
 *
 * Fields are only ever added at the end, so a program and a library of different ages work
 * together. NULL stands for a struct of defaults. Nothing that you pass is used after the call
 * returns, but for streams and the log's callback.
 *
 * Threads. Any thread may call any function, and several may use one handle at once; calls on one
 * ncfeed_frames take turns, of at most 50 ms. There are two exceptions: nothing else may use a
 * handle while it is being freed, or a channel while it is being changed. Handles may be freed in
 * any order. Do not call ncfeed from a CUDA host callback, and do not use it in a child after
 * fork(). Free all frames and buffers before the program exits.
 *
 * libnetcdf. This library has its own copy of libnetcdf and HDF5, and exports none of their
 * symbols. So your program may link any version of them, and call it at any time without a lock
 * in common with ncfeed. A file that you have open for writing is refused: close it first.
 *
 * CUDA. ncfeed uses each GPU's primary context, as the CUDA runtime does, and leaves the calling
 * thread's current device alone. Loading goes on while you capture a graph.
 */
#ifndef NCFEED_H
#define NCFEED_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#define NCFEED_INIT(type) ([] { type value = {}; value.struct_size = sizeof value; return value; }())
#else
#define NCFEED_INIT(type) {.struct_size = sizeof(type)}
#endif

typedef struct ncfeed_series ncfeed_series;   /* scanned files, in order */
typedef struct ncfeed_channel ncfeed_channel; /* a variable with its own region and scaling */
typedef struct ncfeed_frames ncfeed_frames;   /* steps one after another, loaded ahead of their use */
typedef struct ncfeed_buffer ncfeed_buffer;   /* slots under your control */
typedef struct ncfeed_ticket ncfeed_ticket;   /* the right to one particular load */
typedef struct ncfeed_lease ncfeed_lease;     /* a frame or a slot, kept from being overwritten */

/* The same type as cudaStream_t and CUstream. NULL is the default stream, and the host's only one. */
typedef struct CUstream_st *ncfeed_stream;

/* ---- Status and log ---- */

/* Later versions may add failures. */
typedef int ncfeed_status;
enum {
    NCFEED_OK = 0,
    NCFEED_END = 1,                /* there is no further window */
    NCFEED_NOT_READY = 2,          /* the timeout has passed, and loading goes on */
    NCFEED_INVALID_ARGUMENT = -1,  /* the call is wrong, whatever the files hold */
    NCFEED_IO = -2,                /* there is no such file, or the system refused to read it */
    NCFEED_BAD_FILE = -3,          /* not NetCDF, damaged, cut short, changed or being written */
    NCFEED_UNSUPPORTED = -4,       /* the file is sound, but this part of it cannot be read */
    NCFEED_UNKNOWN_VARIABLE = -5,
    NCFEED_MISMATCH = -6,          /* files, variables or a saved position do not fit together */
    NCFEED_OUT_OF_MEMORY = -7,     /* of the budget, or of the device */
    NCFEED_DEVICE = -8,            /* the device cannot be used, or a call to it failed */
    NCFEED_LEASED = -9,            /* there is no room to load until you release a lease */
    NCFEED_CANCELLED = -10,        /* the load was cancelled or superseded, or its buffer freed */
    NCFEED_INTERNAL = -11          /* a fault of ncfeed's own */
};

/* Why this thread's last failed call failed. It is good until the next one fails. */
const char *ncfeed_error_message(void);

/* Such as "0.1.0". */
const char *ncfeed_version(void);

/* Whether this build has the CUDA back end. */
int ncfeed_has_cuda(void);

enum { NCFEED_LOG_OFF, NCFEED_LOG_ERROR, NCFEED_LOG_WARNING, NCFEED_LOG_INFO, NCFEED_LOG_DEBUG };

/* Sends messages up to `level` to `callback`, or to stderr if that is NULL. By default, warnings go
 * to stderr. The callback runs on any thread, one call at a time, and must not call ncfeed. */
ncfeed_status ncfeed_set_log(int level, void (*callback)(void *user, int level, const char *message),
                             void *user);

/* Where a function fills `out` with text, doubles or bytes, `capacity` is the room there, and
 * `*needed`, unless that is NULL, is set to the room that all would take, with a text's final NUL.
 * Too little is a failure, unless `out` is NULL. This much is enough for a time or a calendar: */
#define NCFEED_TIME_SIZE 40

/* A timeout is in seconds. This one waits for as long as loading takes. */
#define NCFEED_WAIT (-1.0)

/* ---- Series ---- */

typedef enum {
    NCFEED_NOT_NUMERIC,
    NCFEED_I8, NCFEED_U8, NCFEED_I16, NCFEED_U16, NCFEED_I32, NCFEED_U32, NCFEED_I64, NCFEED_U64,
    NCFEED_F32, NCFEED_F64, NCFEED_F16, NCFEED_BF16
} ncfeed_dtype;

typedef struct {
    size_t struct_size;
    const char *reader;   /* "auto", "direct" or "library" */
    const char *step_dim; /* "auto", "none", or the name of a dimension */
    const char *allow;    /* any of "overlap,units,calendars,coordinates" */
    size_t threads;       /* that scan; by default one for each core */
    int keep_order;       /* of the paths, rather than that of time */
    int no_valid_range;   /* keeps values outside valid_range, valid_min and valid_max */
    int skip_bad_files;   /* leaves them out, with a warning */
    int reserved;
} ncfeed_series_options;

/* Scans files, folders and globs. It keeps none of them open. */
ncfeed_status ncfeed_series_open(const char *const *paths, size_t count,
                                 const ncfeed_series_options *options, ncfeed_series **series);
void ncfeed_series_free(ncfeed_series *series);

/* The whole scan, so that another process need not repeat it. */
ncfeed_status ncfeed_series_to_bytes(const ncfeed_series *series, void *out, size_t capacity,
                                     size_t *needed);
ncfeed_status ncfeed_series_from_bytes(const void *bytes, size_t count, ncfeed_series **series);

/* Its pointers are good for as long as the series. */
typedef struct {
    size_t struct_size;
    const char *name;      /* "name" or "group/name" */
    const char *long_name; /* or NULL */
    const char *units;     /* or NULL */
    size_t rank;
    const char *const *dimensions;
    const size_t *shape;   /* in the first file that has it */
    ptrdiff_t step_axis;   /* or -1 where each file is one step */
    ncfeed_dtype dtype;    /* as stored */
    int is_data;           /* rather than a coordinate, bounds or a grid mapping */
} ncfeed_variable_info;

/* Count `index` up from 0 until the result is NCFEED_END. */
ncfeed_status ncfeed_series_variable(const ncfeed_series *series, size_t index,
                                     ncfeed_variable_info *variable);
ncfeed_status ncfeed_series_path(const ncfeed_series *series, size_t index, const char **path);

/* In these four, a NULL variable stands for the steps that all data variables share. A time is
 * YYYY-MM-DDTHH:MM:SS in the file's calendar, or empty if it is unknown; a given one may be shorter. */
ncfeed_status ncfeed_series_steps(const ncfeed_series *series, const char *variable, size_t *count);
ncfeed_status ncfeed_series_time(const ncfeed_series *series, const char *variable, size_t step,
                                 char *out, size_t capacity, size_t *needed);
ncfeed_status ncfeed_series_calendar(const ncfeed_series *series, const char *variable, char *out,
                                     size_t capacity, size_t *needed);
ncfeed_status ncfeed_series_nearest(const ncfeed_series *series, const char *variable,
                                    const char *time, size_t *step);

/* The coordinate along one dimension of a channel's frames. There are no values if it has none. */
ncfeed_status ncfeed_series_coordinate(const ncfeed_series *series, const ncfeed_channel *channel,
                                       const char *dimension, double *out, size_t capacity,
                                       size_t *needed);

/* ---- Channels. What they say is checked when frames or a buffer are made. ---- */

/* All of a variable. `name` is what its field is called; NULL is the variable's own. */
ncfeed_status ncfeed_channel_new(const char *variable, const char *name, ncfeed_channel **channel);
void ncfeed_channel_free(ncfeed_channel *channel);

/* Keeps the indices from `start` up to but not including `end`. */
ncfeed_status ncfeed_channel_select(ncfeed_channel *channel, const char *dimension, size_t start,
                                    size_t end, size_t stride);
/* Keeps these indices, or the points with these coordinate values, in this order. */
ncfeed_status ncfeed_channel_pick(ncfeed_channel *channel, const char *dimension,
                                  const size_t *indices, size_t count);
ncfeed_status ncfeed_channel_at(ncfeed_channel *channel, const char *dimension,
                                const double *values, size_t count);
/* Keeps the points between two coordinate values, both included. Longitudes may cross the seam. */
ncfeed_status ncfeed_channel_between(ncfeed_channel *channel, const char *dimension, double from,
                                     double to);
ncfeed_status ncfeed_channel_flip(ncfeed_channel *channel, const char *dimension);
/* Delivers (x - mean) / std, with one of each for each level that is kept of `dimension`; or with
 * one for all, if that is NULL. */
ncfeed_status ncfeed_channel_normalise(ncfeed_channel *channel, const char *dimension,
                                       const double *means, const double *stds, size_t count);
/* Whether it is loaded once, at its first step. By default one without steps or times is. */
ncfeed_status ncfeed_channel_treat_as_static(ncfeed_channel *channel, int is_static);

/* ---- What frames and buffers both take ---- */

typedef struct {
    size_t struct_size;
    const char *const *variables; /* whole variables; with no channels either, the only one */
    size_t variable_count;
    ncfeed_channel *const *channels;
    size_t channel_count;
    const char *device;     /* "auto", "host" or "cuda:N" */
    const char *output;     /* "f32", "f64", "f16", "bf16" or "raw" */
    const double *sentinel; /* what missing values become, in place of NaN */
    size_t memory;          /* bytes of the device: 4 GiB, or a quarter of what is free */
    size_t threads;         /* that read; by default one for each core */
    size_t reads;           /* the most in flight, while storage is slow to answer */
    size_t node_rank;       /* of this process, among so many */
    size_t node_ranks;      /* that divide this machine's cores */
    const char *inflate;    /* "auto", "cpu" or "gpu" */
    const char *transfer;   /* "pinned", "pageable", "in-place", "zero-copy" or "unified" */
    const char *placement;  /* of the readers: "near" the GPU, "any", or CPUs such as "0-7,16" */
} ncfeed_load_options;

/* ---- Frames ---- */

typedef struct {
    size_t struct_size;
    size_t step_start;       /* the chosen steps: a range, */
    size_t step_end;         /* by default to the last, */
    size_t step_stride;
    const size_t *step_list; /* or else these, in this order. NULL is no list, and so all steps: */
    size_t step_count;       /* mind that the data() of an empty vector may be NULL */
    const char *from;        /* keeps those from this date on, */
    const char *to;          /* and through this one: "2020-01" includes all of January */
    size_t window;           /* frames that come together; by default 1 */
    size_t spacing;          /* chosen steps from one of them to the next */
    size_t hop;              /* chosen steps from one window to the next */
    const char *shuffle;     /* "blocks" or "exact" */
    uint64_t seed;
    size_t rank;             /* takes this one */
    size_t world_size;       /* of so many disjoint shards */
    const char *on_bad_file; /* "stop" or "skip" */
    size_t cache;            /* bytes of the device, beside `memory`, that keep what was played */
    int skip_gaps;           /* leaves out windows that cross a gap in time */
    int reverse;
    int looping;
    int unequal_shards;      /* which give every window once */
} ncfeed_frames_options;

/* Allocates all that is needed, and starts reading ahead. */
ncfeed_status ncfeed_frames_new(const ncfeed_series *series, const ncfeed_load_options *load,
                                const ncfeed_frames_options *options, ncfeed_frames **frames);
void ncfeed_frames_free(ncfeed_frames *frames);

/* Sets a lease for each frame of the next window, whose length `count` must be; or gives NCFEED_END
 * or NCFEED_NOT_READY. After a failure, the same window is next. */
ncfeed_status ncfeed_frames_next(ncfeed_frames *frames, double timeout, ncfeed_lease **window,
                                 size_t count);

/* Makes the window next that starts nearest to a step, and does not wait. `found` may be NULL. */
ncfeed_status ncfeed_frames_seek(ncfeed_frames *frames, size_t step, size_t *found);
ncfeed_status ncfeed_frames_set_reverse(ncfeed_frames *frames, int reverse);
ncfeed_status ncfeed_frames_set_epoch(ncfeed_frames *frames, uint64_t epoch);

/* The place after the window that was given last, as a line that can be stored and resumed. */
ncfeed_status ncfeed_frames_position(ncfeed_frames *frames, char *out, size_t capacity,
                                     size_t *needed);
ncfeed_status ncfeed_frames_resume(ncfeed_frames *frames, const char *position);

typedef struct {
    size_t struct_size;
    size_t epoch_len; /* windows in one epoch of this shard */
    size_t threads;
    int device;       /* for cudaSetDevice, or -1 for the host */
    int is_reversed;
} ncfeed_frames_info;

ncfeed_status ncfeed_frames_describe(ncfeed_frames *frames, ncfeed_frames_info *info);

/* A line on the work done, and the stage that limits. Its length varies: give it 1024 bytes. */
ncfeed_status ncfeed_frames_metrics(ncfeed_frames *frames, char *out, size_t capacity,
                                    size_t *needed);

/* ---- Buffers ---- */

typedef struct {
    size_t struct_size;
    size_t slots;      /* by default 3 */
    size_t slot_steps; /* by default those of the longest file */
} ncfeed_buffer_options;

ncfeed_status ncfeed_buffer_new(const ncfeed_series *series, const ncfeed_load_options *load,
                                const ncfeed_buffer_options *options, ncfeed_buffer **buffer);
void ncfeed_buffer_free(ncfeed_buffer *buffer);

/* These return at once, and supersede any earlier load of the slot. The load starts when the slot
 * has no lease, and the work on its leases' streams has run. `ticket` may be NULL. */
ncfeed_status ncfeed_buffer_load_file(ncfeed_buffer *buffer, size_t file, size_t slot,
                                      ncfeed_ticket **ticket);
ncfeed_status ncfeed_buffer_load_steps(ncfeed_buffer *buffer, size_t start, size_t end,
                                       size_t stride, size_t slot, ncfeed_ticket **ticket);

/* Leases the slot once its newest load is valid. Where an earlier lease holds that load up,
 * NCFEED_WAIT gives NCFEED_LEASED at once; any other timeout waits for the release too. */
ncfeed_status ncfeed_buffer_handle(ncfeed_buffer *buffer, size_t slot, double timeout,
                                   ncfeed_lease **lease);

/* The same for the ticket's own load, which threads that share slots need. */
ncfeed_status ncfeed_ticket_handle(ncfeed_ticket *ticket, double timeout, ncfeed_lease **lease);
ncfeed_status ncfeed_ticket_cancel(ncfeed_ticket *ticket);
void ncfeed_ticket_free(ncfeed_ticket *ticket);

/* A file's steps, and the bytes that they take of a slot. Either may be NULL. */
ncfeed_status ncfeed_buffer_size(ncfeed_buffer *buffer, size_t file, size_t *steps, size_t *bytes);

/* A coordinate of a file, or any variable of one dimension, decoded. */
ncfeed_status ncfeed_buffer_axis(ncfeed_buffer *buffer, size_t file, const char *name, double *out,
                                 size_t capacity, size_t *needed);

typedef struct {
    size_t struct_size;
    size_t files;
    size_t slots;
    size_t slot_steps;
    size_t threads;
    int device; /* for cudaSetDevice, or -1 for the host */
    int reserved;
} ncfeed_buffer_info;

ncfeed_status ncfeed_buffer_describe(ncfeed_buffer *buffer, ncfeed_buffer_info *info);
ncfeed_status ncfeed_buffer_metrics(ncfeed_buffer *buffer, char *out, size_t capacity,
                                    size_t *needed);

/* ---- Leases ---- */

/* One channel: dense, C-ordered and read-only. Its pointers are good for as long as the lease. */
typedef struct {
    size_t struct_size;
    const void *data;    /* on the device */
    size_t bytes;
    size_t rank;
    const size_t *shape; /* [steps, ...frame] in a slot; a frame has no step dimension */
    ncfeed_dtype dtype;
    int is_static;
} ncfeed_view;

/* Gives a channel's memory to the work that you queue on `stream` before you release the lease.
 * Ask again for each stream that reads it. The stream must live until then, and must not be under
 * capture. A NULL channel is the first. */
ncfeed_status ncfeed_lease_view(ncfeed_lease *lease, const char *channel, ncfeed_stream stream,
                                ncfeed_view *view);

/* Copies a channel to the host, and waits. */
ncfeed_status ncfeed_lease_read(ncfeed_lease *lease, const char *channel, void *out,
                                size_t capacity, size_t *needed);

/* A numeric attribute, such as the scale_factor that raw values need, from the file of one of a
 * channel's frames; 0 is the first. There are no values if that file has no such attribute. */
ncfeed_status ncfeed_lease_attribute(ncfeed_lease *lease, const char *channel, size_t frame,
                                     const char *name, double *out, size_t capacity, size_t *needed);

typedef struct {
    size_t struct_size;
    const size_t *steps; /* numbered through the whole series; good for as long as the lease */
    size_t step_count;   /* 1 for a frame */
    uint64_t epoch;      /* of a frame */
} ncfeed_lease_info;

ncfeed_status ncfeed_lease_describe(ncfeed_lease *lease, ncfeed_lease_info *info);

/* Frees the lease, and does not wait: its memory is reused only after the work that is now on its
 * streams has run. This fails, and keeps the lease, only while one of them is under capture. */
ncfeed_status ncfeed_lease_release(ncfeed_lease *lease);

#ifdef __cplusplus
}
#endif
#endif
