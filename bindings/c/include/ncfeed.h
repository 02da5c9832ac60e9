/* ncfeed streams NetCDF climate data into GPU memory ahead of the code that needs it.
 *
 * Errors. A function that can fail returns a status, which is negative for a failure, and
 * ncfeed_error_message() then says why. No call aborts, throws or unwinds for a bad argument or a
 * bad file. On failure, output handles are set to NULL. The free functions accept NULL.
 *
 * Structs. Each struct starts with its size, and zero in any other field means the default:
 *
 *     ncfeed_load_options load = NCFEED_INIT(ncfeed_load_options);
 *
 * Fields are only ever added at the end, so a program works with an older or a newer
 * library. NULL stands for a struct of defaults. Nothing that you pass is used after the call
 * returns, except streams, what a copy target wraps, and the log callback.
 *
 * Threads. Any thread may call any function, and several may use one handle at once; calls on one
 * ncfeed_frames or ncfeed_batches are serialised, and a waiting call yields every 50 ms. Calls on one
 * reducer, coarsener, copy target or semaphore are serialised too. There are three exceptions:
 * nothing else may use a handle while it is being freed, or a channel while it is being changed, and
 * an OpenGL target needs its context. Handles may be freed in any order. Do not call ncfeed from a
 * CUDA host callback, and do not use it in a child after fork(). Before the program exits, free all
 * frames, batches, buffers, reducers, coarseners, copy targets and semaphores.
 *
 * libnetcdf. This library has its own copy of libnetcdf and HDF5, and exports none of their
 * symbols. So your program may link any version of them, and call it at any time without sharing
 * a lock with ncfeed. A file that you have open for writing is refused: close it first.
 *
 * CUDA. ncfeed uses each GPU's primary context, as the CUDA runtime does, and leaves the calling
 * thread's current device alone. Loading continues while you capture a graph.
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
typedef struct ncfeed_frames ncfeed_frames;   /* an iterator over steps, with prefetch */
typedef struct ncfeed_buffer ncfeed_buffer;   /* slots that you manage */
typedef struct ncfeed_ticket ncfeed_ticket;   /* identifies one load */
typedef struct ncfeed_lease ncfeed_lease;     /* a frame, a slot or a batch, kept from being overwritten */
typedef struct ncfeed_batches ncfeed_batches; /* an iterator over windows that are stacked into arrays */
typedef struct ncfeed_reducer ncfeed_reducer; /* computes ranges and histograms on the device */
typedef struct ncfeed_attributes ncfeed_attributes; /* of a variable, or of a file */
typedef struct ncfeed_geometry ncfeed_geometry;     /* where the points of one frame lie */
typedef struct ncfeed_geometry_variable ncfeed_geometry_variable; /* a coordinate, say, cut to a frame */
typedef struct ncfeed_copy_target ncfeed_copy_target; /* a texture or a buffer of yours */
typedef struct ncfeed_vulkan_semaphore ncfeed_vulkan_semaphore; /* orders a stream and a Vulkan queue */
typedef struct ncfeed_coarsener ncfeed_coarsener;     /* averages boxes of a field on the device */

/* The same type as cudaStream_t and CUstream. NULL is the default stream, and the host's only one. */
typedef struct CUstream_st *ncfeed_stream;

/* ---- Status and log ---- */

/* Later versions may add failures. */
typedef int ncfeed_status;
enum {
    NCFEED_OK = 0,
    NCFEED_END = 1,                /* there is no further window, or no such item */
    NCFEED_NOT_READY = 2,          /* the timeout has passed, and loading continues */
    NCFEED_INVALID_ARGUMENT = -1,  /* the call is wrong, whatever the files hold */
    NCFEED_IO = -2,                /* there is no such file, or the system or a server refused it */
    NCFEED_BAD_FILE = -3,          /* not NetCDF, damaged, truncated, changed or being written */
    NCFEED_UNSUPPORTED = -4,       /* the file is valid, but this part of it cannot be read */
    NCFEED_UNKNOWN_VARIABLE = -5,
    NCFEED_MISMATCH = -6,          /* files, variables or a saved position do not fit together */
    NCFEED_OUT_OF_MEMORY = -7,     /* the memory budget or the device's memory is exhausted */
    NCFEED_DEVICE = -8,            /* the device cannot be used, or a call to it failed */
    NCFEED_LEASED = -9,            /* no slot is free to load into until you release a lease */
    NCFEED_CANCELLED = -10,        /* the load was cancelled or superseded, or its buffer freed */
    NCFEED_INTERNAL = -11          /* a bug in ncfeed */
};

/* The message of this thread's last failed call. It is valid until another call on it fails. */
const char *ncfeed_error_message(void);

/* The library's version, such as "0.1.0". */
const char *ncfeed_version(void);

/* Whether this build has the CUDA back end. */
int ncfeed_has_cuda(void);

enum { NCFEED_LOG_OFF, NCFEED_LOG_ERROR, NCFEED_LOG_WARNING, NCFEED_LOG_INFO, NCFEED_LOG_DEBUG };

/* Sends messages up to `level` to `callback`, or to stderr if that is NULL. By default, warnings go
 * to stderr. The callback runs on any thread, one call at a time, and must not call ncfeed. */
ncfeed_status ncfeed_set_log(int level, void (*callback)(void *user, int level, const char *message),
                             void *user);

/* Where a function fills `out` with text, doubles or bytes, `capacity` is the length of `out` in
 * elements. Unless `needed` is NULL, `*needed` is set to the length of the whole result, including a
 * text's final NUL. Too small a capacity is a failure, unless `out` is NULL.
 *
 * This capacity is enough for any time or calendar name: */
#define NCFEED_TIME_SIZE 40

/* Timeouts are in seconds. NCFEED_WAIT waits for as long as loading takes. */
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
    const char *allow;    /* any of "overlap,units,calendars,coordinates,touched" */
    size_t threads;       /* threads that scan files; by default one for each core */
    int keep_order;       /* keeps the order of the paths, instead of sorting by time */
    int no_valid_range;   /* keeps values outside valid_range, valid_min and valid_max */
    int skip_bad_files;   /* leaves out bad files, with a warning */
    int reserved;
    const char *time_var;       /* the variable that dates the steps */
    const char *time_from_name; /* dates each file by its name, as in "rain_%d%m%Y.nc" */
    const char *coalesce;       /* a dimension to drop, taking each value from its first index that has it */
    int align;                  /* flips reversed axes and reorders dimensions, to match the first file */
    int drop_repeats;           /* keeps only the first step at each time */
    const char *const *storage; /* how URLs are reached: "KEY=VALUE", such as "region=us-west-2" */
    size_t storage_count;
    int follow;                 /* leaves out incomplete files, and waits until one is complete. One
                                 * with several steps along a fixed dimension needs a later file */
    int follow_open_files;      /* as `follow`, and reads a classic file that its writer keeps open. The
                                 * writer must finish each step before it begins the next */
} ncfeed_series_options;

/* Scans files, folders and globs, or reads an index. Each may be a URL. It keeps none of them open. */
ncfeed_status ncfeed_series_open(const char *const *paths, size_t count,
                                 const ncfeed_series_options *options, ncfeed_series **series);
void ncfeed_series_free(ncfeed_series *series);

/* Opens the paths, and writes or updates the index `out`, whose name ends in ".ncfeed". */
ncfeed_status ncfeed_series_index(const char *const *paths, size_t count,
                                  const ncfeed_series_options *options, const char *out,
                                  ncfeed_series **series);

/* Makes another series, with the files and steps that have arrived since. */
ncfeed_status ncfeed_series_refresh(const ncfeed_series *series, ncfeed_series **refreshed);

/* Joins series under names, so that "z" of the part named "sfc" is "sfc/z". `align` is "identical" (or
 * NULL), which needs equal times; "common", which keeps the times that all have; or "separate". */
ncfeed_status ncfeed_series_join(const char *const *names, ncfeed_series *const *parts, size_t count,
                                 const char *align, ncfeed_series **joined);

/* Makes a copy that is reached with other storage options, such as new credentials. */
ncfeed_status ncfeed_series_with_storage(const ncfeed_series *series, const char *const *storage,
                                         size_t count, ncfeed_series **copy);

/* Serialises the series, so that another process need not scan the files again. It holds no secret. */
ncfeed_status ncfeed_series_to_bytes(const ncfeed_series *series, void *out, size_t capacity,
                                     size_t *needed);
ncfeed_status ncfeed_series_from_bytes(const void *bytes, size_t count, ncfeed_series **series);

/* A variable's metadata. The pointers are valid until the series is freed. */
typedef struct {
    size_t struct_size;
    const char *name;      /* "name" or "group/name" */
    const char *long_name; /* or NULL */
    const char *units;     /* or NULL */
    size_t rank;           /* the number of dimensions */
    const char *const *dimensions;
    const size_t *shape;   /* in the first file that has it */
    ptrdiff_t step_axis;   /* or -1 where each file is one step */
    ncfeed_dtype dtype;    /* as stored */
    int is_data;           /* nonzero unless it is a coordinate, bounds or a grid mapping */
} ncfeed_variable_info;

/* Count `index` up from 0 until the result is NCFEED_END. */
ncfeed_status ncfeed_series_variable(const ncfeed_series *series, size_t index,
                                     ncfeed_variable_info *variable);
ncfeed_status ncfeed_series_path(const ncfeed_series *series, size_t index, const char **path);

/* In the next five functions, a NULL variable stands for the steps that all data variables share.
 * A time is YYYY-MM-DDTHH:MM:SS in the file's calendar, or empty if it is unknown. A time that you
 * pass may be a prefix of that form. */
ncfeed_status ncfeed_series_steps(const ncfeed_series *series, const char *variable, size_t *count);
ncfeed_status ncfeed_series_time(const ncfeed_series *series, const char *variable, size_t step,
                                 char *out, size_t capacity, size_t *needed);
ncfeed_status ncfeed_series_calendar(const ncfeed_series *series, const char *variable, char *out,
                                     size_t capacity, size_t *needed);
ncfeed_status ncfeed_series_nearest(const ncfeed_series *series, const char *variable,
                                    const char *time, size_t *step);
/* The time of every step, in seconds since `since`, or since the first time if that is NULL. A step
 * without a time has NaN. */
ncfeed_status ncfeed_series_seconds(const ncfeed_series *series, const char *variable,
                                    const char *since, double *out, size_t capacity, size_t *needed);

/* The seconds from one time to another in a CF calendar, which must have both. */
ncfeed_status ncfeed_seconds_between(const char *calendar, const char *from, const char *to,
                                     double *seconds);

/* The coordinate along one dimension of a channel's frames. It is empty if there is none. */
ncfeed_status ncfeed_series_coordinate(const ncfeed_series *series, const ncfeed_channel *channel,
                                       const char *dimension, double *out, size_t capacity,
                                       size_t *needed);

/* ---- Channels. Their settings are validated when frames or a buffer are created. ---- */

/* A channel of a whole variable. `name` names the channel; NULL means the variable's name. */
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
/* Keeps the points between two coordinate values, inclusive. Longitudes may wrap around. */
ncfeed_status ncfeed_channel_between(ncfeed_channel *channel, const char *dimension, double from,
                                     double to);
ncfeed_status ncfeed_channel_flip(ncfeed_channel *channel, const char *dimension);
/* Delivers (x - mean) / std, with a mean and a std for each selected level of `dimension`. If
 * `dimension` is NULL, one mean and one std apply to all values. */
ncfeed_status ncfeed_channel_normalise(ncfeed_channel *channel, const char *dimension,
                                       const double *means, const double *stds, size_t count);
/* The type of this channel, in place of the `output` of the load options. */
ncfeed_status ncfeed_channel_output(ncfeed_channel *channel, const char *output);
/* The values of the least and the greatest code of "u8" and "u16" output, after any normalising. */
ncfeed_status ncfeed_channel_range(ncfeed_channel *channel, double low, double high);
/* Whether to load only the first step, once. The default for a variable without steps or times. */
ncfeed_status ncfeed_channel_treat_as_static(ncfeed_channel *channel, int is_static);

/* ---- Options that frames and buffers share ---- */

typedef struct {
    size_t struct_size;
    const char *const *variables; /* whole variables; by default the only data variable */
    size_t variable_count;
    ncfeed_channel *const *channels;
    size_t channel_count;
    const char *device;     /* "auto", "host" or "cuda:N" */
    const char *output;     /* "f32", "f64", "f16", "bf16", "raw"; or "u8" or "u16", with ranges */
    const double *sentinel; /* replaces missing values, instead of NaN */
    size_t memory;          /* device memory budget in bytes: 4 to 8 GiB, or a quarter of what is free */
    size_t threads;         /* threads that read and decompress; by default one for each core */
    size_t reads;           /* maximum reads in flight on high-latency storage */
    size_t node_rank;       /* this process's rank on its node */
    size_t node_ranks;      /* the number of ranks that divide the node's cores */
    const char *inflate;    /* "auto", "cpu" or "gpu" */
    const char *transfer;   /* "pinned", "pageable", "in-place", "zero-copy" or "unified" */
    const char *placement;  /* of the threads: "near" the GPU, "any", or CPUs such as "0-7,16" */
    int no_verify_checksums; /* lets inflating stop after a chunk's last wanted value, so that damage
                              * can give wrong values with no error */
    int reserved;
} ncfeed_load_options;

/* ---- Frames ---- */

typedef struct {
    size_t struct_size;
    size_t step_start;       /* the first selected step */
    size_t step_end;         /* exclusive; by default the end of the series */
    size_t step_stride;
    const size_t *step_list; /* steps in any order, instead of the range. NULL selects all steps: */
    size_t step_count;       /* note that the data() of an empty vector may be NULL */
    const char *from;        /* keeps the steps from this date on */
    const char *to;          /* keeps the steps through this date: "2020-01" includes all of January */
    size_t window;           /* frames in a window; by default 1 */
    size_t spacing;          /* selected steps between the frames of a window */
    size_t hop;              /* selected steps between the starts of consecutive windows */
    const char *shuffle;     /* "auto", "blocks" or "exact" */
    uint64_t seed;
    size_t rank;             /* the shard to take */
    size_t world_size;       /* the number of disjoint shards */
    const char *on_bad_file; /* "stop", or "skip", which tries again in each epoch */
    size_t cache;            /* bytes of device memory, in addition to `memory`, for a block cache */
    int skip_gaps;           /* leaves out windows that cross a gap in time */
    int reverse;
    int looping;
    int unequal_shards;      /* lets shards differ in length, so that no window is dropped */
    int skip_absent;         /* leaves out windows that need a Zarr frame which has no stored chunk */
    int follow;              /* waits at the last step for those that a running program adds */
} ncfeed_frames_options;

/* Allocates all memory, and starts prefetching. */
ncfeed_status ncfeed_frames_new(const ncfeed_series *series, const ncfeed_load_options *load,
                                const ncfeed_frames_options *options, ncfeed_frames **frames);
void ncfeed_frames_free(ncfeed_frames *frames);

/* Goes on with other options but the same window length, and reuses the threads and the memory. The
 * next window is the one nearest to the window that was last given or sought. Leases stay valid.
 * The cache keeps its blocks while its size and the device are unchanged. */
ncfeed_status ncfeed_frames_switch(ncfeed_frames *frames, const ncfeed_series *series,
                                   const ncfeed_load_options *load, const ncfeed_frames_options *options);

/* Stores a lease for each frame of the next window, or returns NCFEED_END or NCFEED_NOT_READY.
 * `count` must be the window's length. After a failure, the next call retries the same window. */
ncfeed_status ncfeed_frames_next(ncfeed_frames *frames, double timeout, ncfeed_lease **window,
                                 size_t count);

/* Like ncfeed_frames_next, but stores one lease for a run of frames that follow one another in play
 * and in memory, so that one launch serves all. A run has from 1 to `max_frames` frames, and 0 sets
 * no limit. Windows of several frames are refused. */
ncfeed_status ncfeed_frames_next_run(ncfeed_frames *frames, double timeout, size_t max_frames,
                                     ncfeed_lease **run);

/* Moves to the window that starts nearest to a step, without waiting. `found` may be NULL.
 * A seek cancels an earlier one that gave NCFEED_NOT_READY. If it gives that too and is superseded in
 * turn, ncfeed_frames_next with a timeout may give the windows of earlier seeks, until it has given
 * that of the last. With NCFEED_WAIT it gives only the last. */
ncfeed_status ncfeed_frames_seek(ncfeed_frames *frames, size_t step, size_t *found);
/* The same, to the step that is nearest to a time. */
ncfeed_status ncfeed_frames_seek_time(ncfeed_frames *frames, const char *time, size_t *found);
ncfeed_status ncfeed_frames_set_reverse(ncfeed_frames *frames, int reverse);
ncfeed_status ncfeed_frames_set_epoch(ncfeed_frames *frames, uint64_t epoch);

/* The position after the last window, as a line of text that can be stored and resumed from. */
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

/* One line of metrics, with the stage that limits throughput. Its length varies: allow 1024 bytes. */
ncfeed_status ncfeed_frames_metrics(ncfeed_frames *frames, char *out, size_t capacity,
                                    size_t *needed);

/* ---- Batches ---- */

typedef struct {
    size_t struct_size;
    size_t size;   /* windows in a batch; by default 1 */
    int drop_last; /* leaves out an epoch's last batch if it is short */
    int reserved;
} ncfeed_batches_options;

/* Stacks the windows that ncfeed_frames_new would give into arrays [batch, window, plane, ...grid].
 * A plane is one level of one channel. The channels must have the same grid and type. */
ncfeed_status ncfeed_batches_new(const ncfeed_series *series, const ncfeed_load_options *load,
                                 const ncfeed_frames_options *windows,
                                 const ncfeed_batches_options *options, ncfeed_batches **batches);
void ncfeed_batches_free(ncfeed_batches *batches);

/* Leases the next batch, or returns NCFEED_END or NCFEED_NOT_READY. The lease has one array, which a
 * NULL channel names, and lists the steps of one window after another. */
ncfeed_status ncfeed_batches_next(ncfeed_batches *batches, double timeout, ncfeed_lease **batch);

/* As for frames. */
ncfeed_status ncfeed_batches_set_epoch(ncfeed_batches *batches, uint64_t epoch);
ncfeed_status ncfeed_batches_position(ncfeed_batches *batches, char *out, size_t capacity,
                                      size_t *needed);
ncfeed_status ncfeed_batches_resume(ncfeed_batches *batches, const char *position);
ncfeed_status ncfeed_batches_metrics(ncfeed_batches *batches, char *out, size_t capacity,
                                     size_t *needed);

/* In these two structs, the pointers are valid until the batches are freed. */
typedef struct {
    size_t struct_size;
    size_t epoch_len;    /* batches in one epoch of this shard */
    size_t rank;         /* the number of dimensions */
    const size_t *shape; /* of a batch that is not short */
    ncfeed_dtype dtype;
    int device;          /* for cudaSetDevice, or -1 for the host */
} ncfeed_batches_info;

typedef struct {
    size_t struct_size;
    const char *name;
    size_t first_plane;
    size_t plane_count;
} ncfeed_batches_channel_info;

ncfeed_status ncfeed_batches_describe(ncfeed_batches *batches, ncfeed_batches_info *info);
/* Count `index` up from 0 until the result is NCFEED_END. */
ncfeed_status ncfeed_batches_channel(ncfeed_batches *batches, size_t index,
                                     ncfeed_batches_channel_info *info);

/* ---- Buffers ---- */

typedef struct {
    size_t struct_size;
    size_t slots;      /* by default 3 */
    size_t slot_steps; /* by default the length of the longest file */
} ncfeed_buffer_options;

ncfeed_status ncfeed_buffer_new(const ncfeed_series *series, const ncfeed_load_options *load,
                                const ncfeed_buffer_options *options, ncfeed_buffer **buffer);
void ncfeed_buffer_free(ncfeed_buffer *buffer);

/* Both functions return immediately, and supersede any earlier load of the slot. The load starts
 * when the slot has no lease, and the work on its leases' streams has run. `ticket` may be
 * NULL. */
ncfeed_status ncfeed_buffer_load_file(ncfeed_buffer *buffer, size_t file, size_t slot,
                                      ncfeed_ticket **ticket);
ncfeed_status ncfeed_buffer_load_steps(ncfeed_buffer *buffer, size_t start, size_t end,
                                       size_t stride, size_t slot, ncfeed_ticket **ticket);

/* Leases the slot once its newest load is valid. If an earlier lease blocks that load,
 * NCFEED_WAIT returns NCFEED_LEASED immediately; any other timeout also waits for the release. */
ncfeed_status ncfeed_buffer_handle(ncfeed_buffer *buffer, size_t slot, double timeout,
                                   ncfeed_lease **lease);

/* Like ncfeed_buffer_handle, but only for the ticket's load. Use it when threads share slots. */
ncfeed_status ncfeed_ticket_handle(ncfeed_ticket *ticket, double timeout, ncfeed_lease **lease);
ncfeed_status ncfeed_ticket_cancel(ncfeed_ticket *ticket);
void ncfeed_ticket_free(ncfeed_ticket *ticket);

/* A file's number of steps, and the bytes that they take in a slot. Either pointer may be NULL. */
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

/* One channel: dense, C-ordered and read-only. The pointers are valid until the lease is released. */
typedef struct {
    size_t struct_size;
    const void *data;    /* on the device */
    size_t bytes;
    size_t rank;         /* the number of dimensions */
    const size_t *shape; /* [steps, ...frame] in a slot or a run; a frame has no step dimension */
    ncfeed_dtype dtype;
    int is_static;
} ncfeed_view;

/* Lends a channel's memory to the work that you queue on `stream` before you release the lease.
 * Call it for each stream that reads the memory. The stream must live until the release, and must
 * not be under graph capture. A NULL channel is the first channel. */
ncfeed_status ncfeed_lease_view(ncfeed_lease *lease, const char *channel, ncfeed_stream stream,
                                ncfeed_view *view);

/* Copies a channel to the host, and waits. */
ncfeed_status ncfeed_lease_read(ncfeed_lease *lease, const char *channel, void *out,
                                size_t capacity, size_t *needed);

/* A numeric attribute, such as the scale_factor that raw values need, from the file of one of a
 * channel's frames, counted from 0. The result is empty if that file has no such attribute. */
ncfeed_status ncfeed_lease_attribute(ncfeed_lease *lease, const char *channel, size_t frame,
                                     const char *name, double *out, size_t capacity, size_t *needed);

/* Code 0 is missing, and code c from 1 to max_code stands for low + (c - 1) * spacing. A texture's
 * sample, unless it is 0, stands for sample * sampler_scale + sampler_offset. */
typedef struct {
    size_t struct_size;
    double low;
    double high;
    double spacing;
    double sampler_scale;
    double sampler_offset;
    size_t max_code; /* 255 or 65535 */
} ncfeed_quantisation;

/* Returns NCFEED_END unless the channel's output is "u8" or "u16". Not for a batch. */
ncfeed_status ncfeed_lease_quantisation(ncfeed_lease *lease, const char *channel,
                                        ncfeed_quantisation *quantisation);

typedef struct {
    size_t struct_size;
    const size_t *steps; /* numbered through the whole series; valid until the lease is released */
    size_t step_count;   /* 1 for a frame */
    uint64_t epoch;      /* of a frame, a run or a batch; 0 for a slot */
} ncfeed_lease_info;

ncfeed_status ncfeed_lease_describe(ncfeed_lease *lease, ncfeed_lease_info *info);

/* The time of steps[index], in the form of ncfeed_series_time. Unlike the series, a lease also knows
 * the time of a step that has arrived while following. */
ncfeed_status ncfeed_lease_time(ncfeed_lease *lease, size_t index, char *out, size_t capacity,
                                size_t *needed);

/* Frees the lease, without waiting: its memory is reused only after the work now queued on its
 * streams has run. Fails, and keeps the lease, only while one of the streams is under capture. */
ncfeed_status ncfeed_lease_release(ncfeed_lease *lease);

/* ---- Attributes ---- */

/* Those of a variable in the first file that has it. */
ncfeed_status ncfeed_series_attributes(const ncfeed_series *series, const char *variable,
                                       ncfeed_attributes **attributes);
/* Reads the global attributes of a file, which is numbered as in ncfeed_series_path. */
ncfeed_status ncfeed_series_global_attributes(const ncfeed_series *series, size_t file,
                                              ncfeed_attributes **attributes);
void ncfeed_attributes_free(ncfeed_attributes *attributes);

/* The pointers are valid until the attributes are freed. */
typedef struct {
    size_t struct_size;
    const char *name;
    const char *text;      /* or NULL for numbers */
    const double *numbers;
    size_t count;          /* of numbers */
} ncfeed_attribute;

/* Both return NCFEED_END if there is no such attribute. */
ncfeed_status ncfeed_attributes_get(const ncfeed_attributes *attributes, size_t index,
                                    ncfeed_attribute *attribute);
ncfeed_status ncfeed_attributes_find(const ncfeed_attributes *attributes, const char *name,
                                     ncfeed_attribute *attribute);

/* ---- Geometry ---- */

/* Of a channel's frame at a step, or of the first frame of a lease that is no batch. */
ncfeed_status ncfeed_series_geometry(const ncfeed_series *series, const ncfeed_channel *channel,
                                     size_t step, ncfeed_geometry **geometry);
ncfeed_status ncfeed_lease_geometry(ncfeed_lease *lease, const char *channel,
                                    ncfeed_geometry **geometry);
void ncfeed_geometry_free(ncfeed_geometry *geometry);

/* Each of these stores a new variable, or NULL with NCFEED_END if there is none. Count `index` up from 0. */
ncfeed_status ncfeed_geometry_latitude(const ncfeed_geometry *geometry,
                                       ncfeed_geometry_variable **latitude);
ncfeed_status ncfeed_geometry_longitude(const ncfeed_geometry *geometry,
                                        ncfeed_geometry_variable **longitude);
ncfeed_status ncfeed_geometry_coordinate(const ncfeed_geometry *geometry, size_t index,
                                         ncfeed_geometry_variable **coordinate);
ncfeed_status ncfeed_geometry_grid_mapping(const ncfeed_geometry *geometry, size_t index,
                                           ncfeed_geometry_variable **mapping);
ncfeed_status ncfeed_geometry_variable_bounds(const ncfeed_geometry_variable *variable,
                                              ncfeed_geometry_variable **bounds);
ncfeed_status ncfeed_geometry_variable_formula_term(const ncfeed_geometry_variable *variable,
                                                    size_t index, ncfeed_geometry_variable **term);

/* Any variable of the frame's file. One that the file lacks is NCFEED_UNKNOWN_VARIABLE. */
ncfeed_status ncfeed_geometry_find(const ncfeed_geometry *geometry, const char *name,
                                   ncfeed_geometry_variable **variable);
void ncfeed_geometry_variable_free(ncfeed_geometry_variable *variable);

/* The dimensions that the frame has too come first, in its order and with its selections and flips. A
 * step dimension is dropped. The pointers are valid until the variable is freed. */
typedef struct {
    size_t struct_size;
    const char *name;
    const char *role; /* a formula's term, or the coordinates that are listed for a grid mapping, or "" */
    size_t rank;      /* the number of dimensions */
    const char *const *dimensions;
    const size_t *shape;
} ncfeed_geometry_variable_info;

ncfeed_status ncfeed_geometry_variable_describe(const ncfeed_geometry_variable *variable,
                                                ncfeed_geometry_variable_info *info);
ncfeed_status ncfeed_geometry_variable_attributes(const ncfeed_geometry_variable *variable,
                                                  ncfeed_attributes **attributes);
/* Reads the values from the file: unpacked, in C order, and with NaN for missing. */
ncfeed_status ncfeed_geometry_variable_values(const ncfeed_geometry_variable *variable, double *out,
                                              size_t capacity, size_t *needed);

/* ---- Ranges and histograms ---- */

/* A reducer has its own stream, on the device of the first lease that it is given. */
ncfeed_status ncfeed_reducer_new(ncfeed_reducer **reducer);
void ncfeed_reducer_free(ncfeed_reducer *reducer);

/* Both queue one result for each frame of a channel of any type, and the lease may be released at once.
 * Codes count as the values that they stand for. Up to 4096 bins divide the range, ends included. */
ncfeed_status ncfeed_reducer_start(ncfeed_reducer *reducer, ncfeed_lease *lease, const char *channel);
ncfeed_status ncfeed_reducer_start_histogram(ncfeed_reducer *reducer, ncfeed_lease *lease,
                                             const char *channel, double low, double high,
                                             size_t bins);

typedef struct {
    size_t struct_size;
    double min; /* min, max and mean are NaN if all values are missing */
    double max;
    double mean;
    double sum;
    uint64_t missing;
} ncfeed_summary;

typedef struct {
    size_t struct_size;
    double low;
    double high;
    size_t bins;
    uint64_t below;
    uint64_t above;
    uint64_t missing;
} ncfeed_histogram;

/* Both take the oldest result, or return NCFEED_END if all are taken. Unless `waits` is set, they return
 * NCFEED_NOT_READY for one that has not arrived, and fetch it for a later call. `counts` gets the bins. */
ncfeed_status ncfeed_reducer_next_summary(ncfeed_reducer *reducer, int waits, ncfeed_summary *summary);
ncfeed_status ncfeed_reducer_next_histogram(ncfeed_reducer *reducer, int waits,
                                            ncfeed_histogram *histogram, uint64_t *counts,
                                            size_t capacity);

/* ---- Copies into textures, and into the memory of Vulkan and OpenGL ----
 *
 * From here on, `device` is a name as in the load options, and NULL is "auto". It must be the device
 * of the leases. The host has only targets of memory, and no semaphores. A call that takes such a name
 * opens the device, which is slow: make each handle once, and use it for every frame.
 *
 * A field's last dimension is the width, the one before it the height, and all others together the
 * depth. An image must have that size, and one channel of the field's type. A buffer takes any type.
 * Its rows start `row_pitch` bytes apart, or follow one another if that is 0, and the bytes between
 * them are left alone. */

/* The identifier by which Vulkan and OpenGL know the same GPU. Returns NCFEED_END for the host. */
#define NCFEED_UUID_SIZE 16
ncfeed_status ncfeed_device_uuid(const char *device, uint8_t uuid[NCFEED_UUID_SIZE]);

/* Device memory, such as that of cudaMallocPitch, or ordinary memory on the host. It must outlive the
 * target, and nothing else may touch it while a copy runs. */
ncfeed_status ncfeed_copy_target_memory(const char *device, void *start, size_t bytes,
                                        size_t row_pitch, ncfeed_copy_target **target);

/* A cudaArray_t or a CUarray of the device's primary context. It must outlive the target. */
ncfeed_status ncfeed_copy_target_cuda_array(const char *device, void *array,
                                            ncfeed_copy_target **target);

/* A VkDeviceMemory of the GPU that has the device's UUID, described as it was allocated.
 * ncfeed duplicates each file descriptor, so close yours after the call, whatever its result. */
typedef struct {
    size_t struct_size;
    size_t allocation_bytes; /* its allocationSize */
    size_t offset;           /* the memoryOffset at which the buffer or the image is bound */
    int fd;                  /* from vkGetMemoryFdKHR, with the handle type OPAQUE_FD */
    int is_dedicated;        /* whether it was allocated with a VkMemoryDedicatedAllocateInfo */
} ncfeed_vulkan_memory;

ncfeed_status ncfeed_copy_target_vulkan_buffer(const char *device, const ncfeed_vulkan_memory *memory,
                                               size_t bytes, size_t row_pitch,
                                               ncfeed_copy_target **target);

/* A VkImage with optimal tiling, one mip level, one layer and one channel of `dtype`. `shape` is
 * {height, width} or {depth, height, width}. `is_attachment` says whether its usage has
 * COLOR_ATTACHMENT. During a copy its layout must be GENERAL. */
ncfeed_status ncfeed_copy_target_vulkan_image(const char *device, const ncfeed_vulkan_memory *memory,
                                              ncfeed_dtype dtype, const size_t *shape, size_t rank,
                                              int is_attachment, ncfeed_copy_target **target);

/* An OpenGL buffer, or the first mip level of a texture whose `kind` is GL_TEXTURE_2D or GL_TEXTURE_3D.
 * It must outlive the target. Its context must be current on each thread that makes the target, copies
 * into it or frees it. OpenGL's commands before a copy end before it, and later ones see its values. */
ncfeed_status ncfeed_copy_target_gl_buffer(const char *device, uint32_t name, size_t row_pitch,
                                           ncfeed_copy_target **target);
ncfeed_status ncfeed_copy_target_gl_texture(const char *device, uint32_t name, uint32_t kind,
                                            ncfeed_copy_target **target);

/* Waits for the target's copies. */
void ncfeed_copy_target_free(ncfeed_copy_target *target);

/* Queues a copy of a channel on `stream`, which must not be under graph capture. The lease may be
 * released at once. Copies into one target run in the order of the calls, whatever their streams. On the
 * host, the copy has ended when the call returns. A field that does not fit is NCFEED_INVALID_ARGUMENT,
 * and leaves the target as it was. Not for a batch. */
ncfeed_status ncfeed_lease_copy_into(ncfeed_lease *lease, const char *channel,
                                     ncfeed_copy_target *target, ncfeed_stream stream);

/* `fd` is from vkGetSemaphoreFdKHR, with the handle type OPAQUE_FD, and stays yours to close. A binary
 * semaphore ignores the values below, and each of its signals must be submitted before its wait. */
ncfeed_status ncfeed_vulkan_semaphore_timeline(const char *device, int fd,
                                               ncfeed_vulkan_semaphore **semaphore);
ncfeed_status ncfeed_vulkan_semaphore_binary(const char *device, int fd,
                                             ncfeed_vulkan_semaphore **semaphore);
/* Waits for the semaphore's waits and signals, so Vulkan must first signal all that a stream waits for. */
void ncfeed_vulkan_semaphore_free(ncfeed_vulkan_semaphore *semaphore);

/* A wait holds the later work of `stream` back until the semaphore has reached `value`. A signal sets
 * it to `value` once the earlier work of `stream` has ended. Neither blocks the caller, and they run in
 * the order of the calls, whatever their streams. */
ncfeed_status ncfeed_vulkan_semaphore_wait(ncfeed_vulkan_semaphore *semaphore, uint64_t value,
                                           ncfeed_stream stream);
ncfeed_status ncfeed_vulkan_semaphore_signal(ncfeed_vulkan_semaphore *semaphore, uint64_t value,
                                             ncfeed_stream stream);

/* ---- A coarser level of detail ---- */

/* `factors` are the sides of a box along a field's last one to three dimensions. The coarsener runs on
 * `stream`, which must outlive it. Do not coarsen, or free the coarsener, while that stream is under
 * graph capture. */
ncfeed_status ncfeed_coarsener_new(const char *device, ncfeed_stream stream, const size_t *factors,
                                   size_t count, ncfeed_coarsener **coarsener);
/* Waits for the stream. */
void ncfeed_coarsener_free(ncfeed_coarsener *coarsener);

/* Queues the mean of each box of a channel, and the lease may be released at once. On the host, the
 * means are there when the call returns. A mean has the channel's type, and is missing only if its whole
 * box is. Where a factor does not divide its dimension, the last box is smaller. Not for raw output or
 * a batch.
 *
 * `view` may be NULL. Its data is for work that you queue on the coarsener's stream. The view and the
 * means last until the coarsener is freed or this function is called again, even by a call that fails. */
ncfeed_status ncfeed_coarsener_coarsen(ncfeed_coarsener *coarsener, ncfeed_lease *lease,
                                       const char *channel, ncfeed_view *view);

/* As ncfeed_lease_copy_into and ncfeed_lease_read, for the means. `stream` may be any of the device. */
ncfeed_status ncfeed_coarsener_copy_into(ncfeed_coarsener *coarsener, ncfeed_copy_target *target,
                                         ncfeed_stream stream);
ncfeed_status ncfeed_coarsener_read(ncfeed_coarsener *coarsener, void *out, size_t capacity,
                                    size_t *needed);

#ifdef __cplusplus
}
#endif
#endif
