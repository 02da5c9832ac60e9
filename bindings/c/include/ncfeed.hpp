// Owners for the handles of ncfeed.h, and exceptions for its failures. Needs C++17.
//
// An owner frees its handle, can be moved, and converts to the C pointer. So every C function takes it:
//
//     ncfeed::Series series = ncfeed::open({"data/storm"});
//     auto frames = ncfeed::make<ncfeed::Frames>(ncfeed_frames_new, series, &load, nullptr);
//     while (auto frame = ncfeed::next(frames)) launch(ncfeed::view(frame, "T", stream).data, stream);
//     ncfeed::check(ncfeed_frames_set_epoch(frames, 1));
#ifndef NCFEED_HPP
#define NCFEED_HPP

#include <array>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "ncfeed.h"

namespace ncfeed {

class Error : public std::runtime_error {
public:
    Error(ncfeed_status status, const char *message) : std::runtime_error(message), status_(status) {}
    ncfeed_status status() const noexcept { return status_; }

private:
    ncfeed_status status_;
};

// Throws for a failure. Returns any other status: NCFEED_OK, NCFEED_END or NCFEED_NOT_READY.
inline ncfeed_status check(ncfeed_status status) {
    if (status < 0) throw Error(status, ncfeed_error_message());
    return status;
}

template <typename T, auto Free>
class Owner {
public:
    using Pointer = T *;

    Owner() noexcept = default;
    explicit Owner(T *handle) noexcept : handle_(handle) {}

    T *get() const noexcept { return handle_.get(); }
    operator T *() const & noexcept { return get(); }
    // The pointer of a temporary would dangle.
    operator T *() const && = delete;
    explicit operator bool() const noexcept { return get() != nullptr; }

    void reset() noexcept { handle_.reset(); }
    // Gives up the handle without freeing it.
    [[nodiscard]] T *detach() noexcept { return handle_.release(); }

private:
    struct Deleter {
        void operator()(T *handle) const noexcept { Free(handle); }
    };
    std::unique_ptr<T, Deleter> handle_;
};

using Attributes = Owner<ncfeed_attributes, ncfeed_attributes_free>;
using Batches = Owner<ncfeed_batches, ncfeed_batches_free>;
using Buffer = Owner<ncfeed_buffer, ncfeed_buffer_free>;
using Channel = Owner<ncfeed_channel, ncfeed_channel_free>;
using Coarsener = Owner<ncfeed_coarsener, ncfeed_coarsener_free>;
using CopyTarget = Owner<ncfeed_copy_target, ncfeed_copy_target_free>;
using Frames = Owner<ncfeed_frames, ncfeed_frames_free>;
using Geometry = Owner<ncfeed_geometry, ncfeed_geometry_free>;
using GeometryVariable = Owner<ncfeed_geometry_variable, ncfeed_geometry_variable_free>;
// Do not destroy a lease while one of its streams is under capture: its memory would never be reused.
using Lease = Owner<ncfeed_lease, ncfeed_lease_release>;
using Reducer = Owner<ncfeed_reducer, ncfeed_reducer_free>;
using Series = Owner<ncfeed_series, ncfeed_series_free>;
using Ticket = Owner<ncfeed_ticket, ncfeed_ticket_free>;
using VulkanSemaphore = Owner<ncfeed_vulkan_semaphore, ncfeed_vulkan_semaphore_free>;

// Calls a function whose last parameter takes a new handle. The owner is empty after NCFEED_END or
// NCFEED_NOT_READY.
template <typename Made, typename Function, typename... Arguments>
Made make(Function function, Arguments &&...arguments) {
    typename Made::Pointer handle = nullptr;
    check(function(arguments..., &handle));
    return Made(handle);
}

// Calls a function whose last parameters are `out`, `capacity` and `needed`, for all of its result.
// Where the result is bytes, as that of ncfeed_lease_read is, `Element` may be the type that they hold.
template <typename Element, typename Function, typename... Arguments>
std::vector<Element> read(Function function, Arguments &&...arguments) {
    constexpr bool counts_bytes = std::is_invocable_v<Function, Arguments &..., void *, size_t, size_t *>;
    constexpr size_t units_per_element = counts_bytes ? sizeof(Element) : 1;
    std::vector<Element> result;
    size_t capacity = 0, needed = 0;
    check(function(arguments..., nullptr, 0, &needed));
    // A result such as the metrics may grow between two calls.
    while (needed > capacity) {
        capacity = needed;
        result.resize((capacity - 1) / units_per_element + 1);
        const ncfeed_status status = function(arguments..., result.data(), capacity, &needed);
        if (needed <= capacity) check(status);
    }
    if (needed % units_per_element != 0) {
        throw Error(NCFEED_INVALID_ARGUMENT, "the result's bytes are no whole number of elements");
    }
    result.resize(needed / units_per_element);
    return result;
}

// As `read`, for a text.
template <typename Function, typename... Arguments>
std::string text(Function function, Arguments &&...arguments) {
    return ncfeed::read<char>(function, arguments...).data();
}

inline Series open(const std::vector<std::string> &paths, const ncfeed_series_options *options = nullptr) {
    std::vector<const char *> pointers;
    for (const std::string &path : paths) pointers.push_back(path.c_str());
    return make<Series>(ncfeed_series_open, pointers.data(), pointers.size(), options);
}

// The next frame, where a window has one. Empty at the end or after the timeout, which `status` tells apart.
inline Lease next(ncfeed_frames *frames, double timeout = NCFEED_WAIT, ncfeed_status *status = nullptr) {
    ncfeed_lease *frame = nullptr;
    const ncfeed_status outcome = check(ncfeed_frames_next(frames, timeout, &frame, 1));
    if (status) *status = outcome;
    return Lease(frame);
}

// The `count` frames of the next window. Empty as for `next`.
inline std::vector<Lease> next_window(ncfeed_frames *frames, size_t count, double timeout = NCFEED_WAIT,
                                      ncfeed_status *status = nullptr) {
    std::vector<ncfeed_lease *> handles(count);
    std::vector<Lease> window;
    window.reserve(count);
    const ncfeed_status outcome = check(ncfeed_frames_next(frames, timeout, handles.data(), count));
    if (status) *status = outcome;
    if (outcome == NCFEED_OK) {
        for (ncfeed_lease *handle : handles) window.emplace_back(handle);
    }
    return window;
}

inline ncfeed_view view(ncfeed_lease *lease, const char *channel, ncfeed_stream stream) {
    ncfeed_view result = NCFEED_INIT(ncfeed_view);
    check(ncfeed_lease_view(lease, channel, stream, &result));
    return result;
}

// Queues the means of a channel, and gives their view.
inline ncfeed_view coarsen(ncfeed_coarsener *coarsener, ncfeed_lease *lease, const char *channel) {
    ncfeed_view result = NCFEED_INIT(ncfeed_view);
    check(ncfeed_coarsener_coarsen(coarsener, lease, channel, &result));
    return result;
}

// Empty for the host.
inline std::optional<std::array<uint8_t, NCFEED_UUID_SIZE>> device_uuid(const char *device) {
    std::array<uint8_t, NCFEED_UUID_SIZE> uuid;
    if (check(ncfeed_device_uuid(device, uuid.data())) == NCFEED_END) return std::nullopt;
    return uuid;
}

}  // namespace ncfeed
#endif
