// The C++ header, on the host. The sanitizer finds a handle that is freed twice, or not at all.
#include <ncfeed.hpp>
#include <type_traits>

#include "check.h"

static_assert(!std::is_copy_constructible_v<ncfeed::Lease> && std::is_nothrow_move_constructible_v<ncfeed::Lease>);
static_assert(!std::is_convertible_v<ncfeed::Series, ncfeed_series *>);

template <typename Call>
static bool throws(Call call, const char *words) {
    try {
        call();
    } catch (const ncfeed::Error &error) {
        return error.status() == NCFEED_INVALID_ARGUMENT && strstr(error.what(), words);
    }
    return false;
}

int main() {
    const ncfeed::Series series = ncfeed::open({"data/storm"});
    CHECK(ncfeed::text(ncfeed_series_time, series, "T", 9) == "2020-08-02T04:30:00");

    const auto channel = ncfeed::make<ncfeed::Channel>(ncfeed_channel_new, "T", nullptr);
    const auto geometry = ncfeed::make<ncfeed::Geometry>(ncfeed_series_geometry, series, channel, 0);
    const auto latitude = ncfeed::make<ncfeed::GeometryVariable>(ncfeed_geometry_latitude, geometry);
    const auto degrees = ncfeed::read<double>(ncfeed_geometry_variable_values, latitude);
    CHECK(degrees.size() == 37 && degrees[0] == 12);
    CHECK(!ncfeed::make<ncfeed::GeometryVariable>(ncfeed_geometry_grid_mapping, geometry, 7));

    ncfeed_channel *const channels[] = {channel};
    auto load = NCFEED_INIT(ncfeed_load_options);
    load.device = "host", load.channels = channels, load.channel_count = 1;
    auto frames = ncfeed::make<ncfeed::Frames>(ncfeed_frames_new, series, &load, nullptr);
    ncfeed::Lease shown;
    size_t count = 0;
    ncfeed_status status = NCFEED_OK;
    for (; auto frame = ncfeed::next(frames, NCFEED_WAIT, &status); count++) shown = std::move(frame);
    CHECK(count == 29 && status == NCFEED_END && ncfeed::view(shown, "T", nullptr).shape[2] == 48);

    const auto values = ncfeed::read<float>(ncfeed_lease_read, shown, "T");
    CHECK(values.size() == FRAME && !memcmp(values.data(), ncfeed::view(shown, "T", nullptr).data, 4 * FRAME));

    const size_t factors[] = {6, 37, 16};
    float means[3] = {};
    const auto coarsener = ncfeed::make<ncfeed::Coarsener>(ncfeed_coarsener_new, "host", nullptr, factors, 3);
    const auto target = ncfeed::make<ncfeed::CopyTarget>(ncfeed_copy_target_memory, "host", means, sizeof means, 0);
    CHECK(ncfeed::coarsen(coarsener, shown, "T").bytes == sizeof means);
    ncfeed::check(ncfeed_coarsener_copy_into(coarsener, target, nullptr));
    CHECK(means[0] > 0 && ncfeed::read<float>(ncfeed_coarsener_read, coarsener) == std::vector(means, means + 3));
    CHECK(throws([&] { ncfeed::read<double>(ncfeed_coarsener_read, coarsener); }, "no whole number"));
    CHECK(throws([] { ncfeed::make<ncfeed::VulkanSemaphore>(ncfeed_vulkan_semaphore_binary, "host", -1); }, "-1"));
    CHECK(!ncfeed::device_uuid("host"));

    auto options = NCFEED_INIT(ncfeed_frames_options);
    options.window = 3, options.step_end = 3;
    frames = ncfeed::make<ncfeed::Frames>(ncfeed_frames_new, series, &load, &options);
    CHECK(ncfeed::next_window(frames, 3).size() == 3 && ncfeed::next_window(frames, 3).empty());

    try {
        ncfeed::open({"data/absent.nc"});
        CHECK(!"a missing file throws");
    } catch (const ncfeed::Error &error) {
        CHECK(error.status() == NCFEED_IO && strstr(error.what(), "absent.nc"));
    }
    puts("1 passed, 0 failed");
}
